# Builds the C without Python, and runs every test_*.c.
#
#   make -C csrc/tests             this machine's compiler and CPU, optimised as in a wheel
#   make -C csrc/tests sanitize    ASan and UBSan; on x86-64, AVX-512 runs through SIMDe
#   make -C csrc/tests neon        cross-compiled for aarch64 and run by qemu
#   make -C csrc/tests old-cpus    emulated x86-64 CPUs without AVX-512 and without AVX2
#   make -C csrc/tests clang       compiled by clang
#   make -C csrc/tests mingw       cross-compiled for Windows; run too, given RUN=wine
#
# TESTS=test_hmm picks tests.

BUILD ?= ../../build/c
NAME ?= native
OPTIMISE ?= -O3
TESTS ?= $(basename $(wildcard test_*.c))

OUT := $(BUILD)/$(NAME)
MACHINE := $(shell $(CC) -dumpmachine)
ISAS := scalar $(if $(filter x86_64%,$(MACHINE)),avx2 avx512) \
	$(if $(filter aarch64% arm64%,$(MACHINE)),neon)
FLAGS := -std=c11 -ffp-contract=off -Wall -Wextra -Wvla -Werror -I.. \
	$(OPTIMISE) $(CFLAGS)
FLAGS_scalar := -DCM_TARGET_SCALAR
FLAGS_neon := -DCM_TARGET_NEON
FLAGS_avx2 := -DCM_TARGET_AVX2 -mavx2 -mfma
FLAGS_avx512 := -DCM_TARGET_AVX512 \
	$(if $(filter -DCM_EMULATE_AVX512,$(CFLAGS)),-mavx2 -Wno-psabi,-mavx512f -mavx512dq) -mfma

PLAIN := $(filter-out ../targets/% ../tests/%,$(wildcard ../*.c ../*/*.c))
TARGETED := $(wildcard ../targets/*.c) ../tests/vocabulary.c
OBJECTS := $(foreach isa,$(ISAS),$(TARGETED:../%.c=$(OUT)/$(isa)/%.o)) \
	$(PLAIN:../%.c=$(OUT)/plain/%.o)
PROGRAMS := $(TESTS:%=$(OUT)/%$(EXE))

MAKEFLAGS += --silent --no-print-directory --no-builtin-rules
.PHONY: test programs sanitize neon old-cpus clang mingw
.SECONDARY:

test: $(TESTS:%=run-%)
programs: $(PROGRAMS)

run-%: $(OUT)/%$(EXE)
	$(RUN) $<
	echo "passed: $* ($(strip $(NAME) $(RUN)))"

$(PROGRAMS): $(OUT)/%$(EXE): $(OUT)/plain/tests/%.o $(OBJECTS)
	$(CC) $(FLAGS) $(LDFLAGS) $^ -lm -o $@

define compile_for
$(OUT)/$(1)/%.o: ../%.c Makefile
	mkdir -p $$(@D)
	$$(CC) $$(FLAGS) $$(FLAGS_$(1)) -MMD -MP -c $$< -o $$@
endef
$(foreach kind,plain $(ISAS),$(eval $(call compile_for,$(kind))))
-include $(OBJECTS:.o=.d) $(TESTS:%=$(OUT)/plain/tests/%.d)

# Without forced inlining and unrolling, the same code compiles several times faster. GCC then
# cannot see that loops over a fixed number of streams run at least once. `QUICK=` optimises fully.
QUICK := OPTIMISE="-O1 -DCM_COMPILE_QUICKLY -Wno-maybe-uninitialized -Wno-unknown-warning-option"
SANITIZE := -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

sanitize:
	$(MAKE) NAME=$@ $(QUICK) CFLAGS="$(SANITIZE) -DCM_EMULATE_AVX512"

neon:
	CM_EXPECTED_ISA=neon $(MAKE) NAME=$@ $(QUICK) CC=aarch64-linux-gnu-gcc LDFLAGS=-static \
		RUN=qemu-aarch64

# Opteron_G1 has only SSE2. Opteron_G5 has AVX and FMA, but not AVX2. Without XSAVE, the
# operating system cannot have enabled AVX.
ON_CPU = CM_EXPECTED_ISA=$(2) $(MAKE) NAME=old-cpus $(QUICK) TESTS="$(3)" \
	RUN="qemu-x86_64 -cpu $(1),check=off"
old-cpus:
	+$(call ON_CPU,Opteron_G1,scalar,$(TESTS))
	+$(call ON_CPU,Opteron_G5,scalar,test_simd)
	+$(call ON_CPU,Haswell$(COMMA)-xsave,scalar,test_simd)
	+$(call ON_CPU,Haswell,avx2,test_simd)
COMMA := ,

clang:
	$(MAKE) NAME=$@ $(QUICK) CC=clang

# On Windows, GCC spills AVX registers with aligned moves to a stack that it has not aligned.
mingw:
	$(MAKE) NAME=$@ $(QUICK) CC=x86_64-w64-mingw32-gcc EXE=.exe \
		CFLAGS=-Wa,-muse-unaligned-vector-move $(if $(RUN),test,programs)
