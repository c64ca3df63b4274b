#include "ctmc.h"

#include "kernels/ctmc/logarithms.h"
#include "kernels/ctmc/matrices.h"
#include "kernels/ctmc/panel.h"
#include "kernels/ctmc/stiff.h"
#include "kernels/ctmc/uniformize.h"

const cm_ctmc_kernels CM_TARGETED(cm_ctmc) = {
    uniformize_workspace,  uniformize,         steps_size,          prepare_steps,
    walk_workspace,        follow_steps,       matrices_workspace,  transition_matrices,
    follow_by_squaring,    gradient_workspace, transition_gradient, logarithm_workspace,
    log_transition_matrix, panel_workspace,    panel_entries,       panel_carry,
    stiff_workspace,       stiff_entries,
};
