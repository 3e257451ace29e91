# Frozen and trimmed as Casekey is, so that it loads no Qt plugin that Casekey leaves out.
from pathlib import Path

from build import trim

analysis = Analysis([str(Path(SPECPATH) / "bare_window.py")], excludes=list(trim.UNUSED_MODULES))
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="bare", upx=False)
COLLECT(program, *trim.trim_bundle(analysis.binaries, analysis.datas), name="bare", upx=False)
