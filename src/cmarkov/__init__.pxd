# Lets Cython resolve `from cmarkov cimport capi`.
