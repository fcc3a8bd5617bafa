"""Lets upstream YOLOX be imported without the packages that its training step never uses.

A stand-in is made only when the real package is absent and YOLOX itself asks for it, so that PyTorch's own probes
for optional packages still get the truth. With GOYOLOX_STANDINS=always they replace the real ones, as a rehearsal.
"""

import os
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any
from unittest.mock import MagicMock

OPTIONAL = ("loguru", "pycocotools", "thop", "tabulate", "psutil", "tqdm", "cv2", "torchvision")


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return MagicMock(name=f"{self.__name__}.{name}")


def importer() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame and "importlib" in frame.f_globals.get("__name__", ""):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "") if frame else ""


class StandIns(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> "ModuleSpec | None":
        if name.partition(".")[0] in OPTIONAL and importer().startswith("yolox"):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.insert(0 if os.environ.get("GOYOLOX_STANDINS") == "always" else len(sys.meta_path), StandIns())
