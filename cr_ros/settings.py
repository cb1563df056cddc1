"""Every setting, declared once for ROS parameters, launch arguments and the command line."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from cr_ros.errors import UserError

Share = Annotated[float, Meta(gt=0, lt=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Seed = Annotated[int, Meta(ge=0, le=2**62)]
Count = Annotated[int, Meta(ge=0, le=10**9)]


def _doc(text: str) -> Meta:
    return Meta(description=text)


class Settings(msgspec.Struct, frozen=True):
    pass


class ScorerSettings(Settings, frozen=True):
    model: Annotated[str, _doc("a transformers VLM: NAME or NAME@REVISION on the hub, or a folder")] = (
        "HuggingFaceTB/SmolVLM-500M-Instruct"
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], _doc("auto is CUDA when present")] = "auto"
    precision: Annotated[
        Literal["auto", "bfloat16", "float32"], _doc("auto is bfloat16 where the hardware has it")
    ] = "auto"
    directions: Annotated[
        Literal["strips", "letters"], _doc("letters is the paper's; strips works for small models")
    ] = "strips"
    rotations: Annotated[
        int, Meta(ge=1, le=26), _doc("orders of the options to average over; 1 is the paper's")
    ] = 4


class AgentSettings(Settings, frozen=True):
    budget: Annotated[int, Meta(ge=1, le=1000), _doc("the most steps in an episode")] = 30
    radius_m: Annotated[float, Meta(ge=0.05, le=0.45), _doc("the robot's radius")] = 0.18
    height_m: Annotated[float, Meta(ge=0.1, le=2.5), _doc("the robot's height")] = 1.3


class ExplorerSettings(AgentSettings, frozen=True):
    motion: Annotated[
        Literal["manual", "nav2"], _doc("nav2 sends goals; manual only publishes them")
    ] = "manual"
    robot: Annotated[str, _doc("a name for this robot and site; a profile holds for one")] = "robot"
    simulated: Annotated[bool, _doc("ask the simulator to vouch for the camera")] = False
    map_frame: Annotated[str, _doc("the fixed frame, with the floor at z = 0")] = "map"
    base_frame: Annotated[str, _doc("the robot's frame")] = "base_link"
    camera_timeout_s: Annotated[Seconds, _doc("the longest wait for a frame and its pose")] = 5.0
    motion_timeout_s: Annotated[Seconds, _doc("the longest wait for one move")] = 60.0
    service_timeout_s: Annotated[Seconds, _doc("the longest wait for another node")] = 120.0
    mesh_out: Annotated[str, _doc("a folder for each episode's fused mesh")] = ""


class ConformalSettings(Settings, frozen=True):
    coverage: Annotated[
        float, Meta(ge=0, lt=1), _doc("the target, such as 0.9; 0 means the profile's own")
    ] = 0.0
    profile: Annotated[str, _doc("a profile to use where its setup matches")] = ""
    force_profile: Annotated[bool, _doc("use `profile` on any setup, with no guarantee")] = False
    trace_out: Annotated[str, _doc("append every episode to this trace")] = ""
    calibration_mode: Annotated[bool, _doc("run every episode to the budget")] = False
    audit_share: Annotated[
        float, Meta(ge=0, le=1), _doc("the share of episodes that run to the budget as audits")
    ] = 0.1
    abandon_after_s: Annotated[Seconds, _doc("the silence that marks an episode broken")] = 600.0


class SimulatorSettings(Settings, frozen=True):
    simulator: Annotated[Literal["builtin"], _doc("the renderer")] = "builtin"
    seed: Annotated[Seed, _doc("the first home")] = 0
    episodes: Annotated[Count, _doc("exit after this many homes; 0 asks once and stays up")] = 0
    question: Annotated[str, _doc("your own question, instead of the generated one")] = ""
    options: Annotated[str, _doc("its options, separated by commas")] = ""
    ask: Annotated[bool, _doc("false leaves the asking to you")] = True
    speed_mps: Annotated[float, Meta(ge=0, le=100), _doc("driving speed; 0 takes no time")] = 0.0


S = TypeVar("S", bound=Settings)


def describe(group: type[Settings]) -> Iterator[tuple[str, Any, str]]:
    """The name, default and description of each setting."""
    for field in msgspec.structs.fields(group):
        kind, *notes = field.type.__origin__, *field.type.__metadata__
        choices = getattr(kind, "__args__", ())
        listed = f" ({', '.join(choices)})" if choices else ""
        yield field.name, field.default, notes[-1].description + listed


def parse(group: type[S], values: Mapping[str, Any]) -> S:
    """Settings from values or from their text. Names that aren't in the group are passed over."""
    known = {}
    for field in msgspec.structs.fields(group):
        if field.name in values:
            value = values[field.name]
            try:
                known[field.name] = msgspec.convert(value, field.type, strict=False)
            except msgspec.ValidationError as error:
                meaning = next(text for name, _, text in describe(group) if name == field.name)
                raise UserError(f"{field.name} can't be {value!r}: {error}; {meaning}") from None
    return group(**known)
