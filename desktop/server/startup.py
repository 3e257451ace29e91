"""Loading what a server needs as cheaply as it allows. The SDK is nearly all of its start-up."""

import gc
import os


def load_sdk() -> None:
    """Call `resume_collecting` once the tools are built too."""
    gc.disable()  # imports make a great many objects and free almost none
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # spares a search of every package, and a plugin would see messages
    from pydantic import BaseModel, TypeAdapter

    BaseModel.model_config["defer_build"] = True  # of hundreds of message types, a server meets a dozen
    TypeAdapter._defer_build = True  # type: ignore[assignment, method-assign]  # the SDK's unions would build them all
    import mcp.server  # noqa: F401


def resume_collecting() -> None:
    gc.freeze()
    gc.enable()
