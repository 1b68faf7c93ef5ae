"""Numba's compiler, set up for code that is vectorised by hand."""

from typing import Any

from numba.core import compiler, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass

# These serve Python features that kernels do not use, and are slow on long straight-line code.
UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class _CompactLower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        # Unrolling and eager inlining only slow loops that are short or already vectorised, and double the wait.
        self.builder.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(typed_passes.NativeLowering):
    _name = "statespeech_compact_lowering"
    lowering_class = _CompactLower


class CompactCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("compact")
        for step, description in compiler.DefaultPassBuilder.define_nopython_pipeline(self.state).passes:
            if step not in UNUSED_PASSES:
                manager.add_pass(_CompactLowering if step is typed_passes.NativeLowering else step, description)
        manager.finalize()
        return [manager]
