"""The only code that relies on Numba's and LLVM's private interfaces."""
