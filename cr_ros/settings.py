"""Every setting, declared once for ROS parameters, launch arguments and the command line.

`ros2 launch` imports this with the system's Python, so it uses the standard library alone.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cr_ros import registry
from cr_ros.errors import UserError
from cr_ros.question import MOST_TEXT_OPTIONS

PERSON = "person"
LOCAL_INTERPRETER = "HuggingFaceTB/SmolLM2-360M-Instruct"
WORDINGS = ("plain", "everyday", "everyday-test")
_DAY_S = 86_400
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _registered(default: str, doc: str, names: Mapping[str, str]) -> str:
    """One of the names in a table of `cr_ros.registry`."""
    return dataclasses.field(
        default=default, metadata={"doc": doc, "allowed": names, "live": False}
    )


def _setting[T](default: T, doc: str, *allowed: T, live: bool = False) -> T:
    """`allowed` is the choices for text, and the lowest and highest value for a number."""
    return dataclasses.field(
        default=default, metadata={"doc": doc, "allowed": allowed, "live": live}
    )


@dataclass(frozen=True)
class Settings:
    pass


@dataclass(frozen=True)
class ModelSettings(Settings):
    model: str = _setting(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "a transformers chat model: NAME or NAME@REVISION on the hub, or a folder",
    )
    device: str = _setting("auto", "auto is CUDA when present", "auto", "cpu", "cuda")
    precision: str = _setting(
        "auto",
        "auto is int8 on an x86 processor, else bfloat16 where the hardware has it",
        *("auto", "int8", "int7", "bfloat16", "float32"),
    )
    server: str = _setting(
        "", "run `model` on an OpenAI-compatible server, such as http://localhost:8080/v1"
    )
    server_timeout_s: float = _setting(60.0, "the longest wait for one request", 0.1, _DAY_S)
    top_logprobs: int = _setting(20, "how many tokens the server is to list", 1, 100_000)


@dataclass(frozen=True)
class EmbedderSettings(Settings):
    image_text: str = _setting(
        "google/siglip-base-patch16-224", "a SigLIP model, which values views and tells rooms"
    )


@dataclass(frozen=True)
class ScorerSettings(EmbedderSettings, ModelSettings):
    model: str = _setting(
        "HuggingFaceTB/SmolVLM-500M-Instruct",
        "a transformers VLM: NAME or NAME@REVISION on the hub, or a folder",
    )
    precision: str = _setting(
        "auto",
        "auto is int7 on an x86 processor, else bfloat16 where the hardware has it",
        *("auto", "int7", "bfloat16", "float32"),
    )
    prompts: str = _setting(
        "direct", "direct understands the question first; paper does not", "direct", "paper"
    )
    interpreter: str = _setting(
        "",
        f"a chat model that understands the question; by default {LOCAL_INTERPRETER} or `server`",
    )
    locator: str = _registered(
        "auto", "how the subject is placed: auto is by attention, else strips", registry.LOCATORS
    )
    directions: str = _setting(
        "strips", "letters is the paper's; strips works for small models", "strips", "letters"
    )
    rotations: int = _setting(4, "orders of lettered options to average; 1 is the paper's", 1, 26)


ROBOT_MODELS = (ScorerSettings.model, ScorerSettings.image_text, LOCAL_INTERPRETER)  # The defaults.


@dataclass(frozen=True)
class BodySettings(Settings):
    """For the map and for the simulated robot alike."""

    radius_m: float = _setting(0.18, "the robot's radius", 0.05, 0.45)
    height_m: float = _setting(1.3, "the robot's height", 0.1, 2.5)

    @property
    def size(self) -> str:
        return f"{self.radius_m} x {self.height_m} m"


@dataclass(frozen=True)
class SurveySettings(BodySettings):
    survey_views: int = _setting(200, "the most views that a survey takes", 1, 1000)


@dataclass(frozen=True)
class AgentSettings(SurveySettings):
    budget: int = _setting(30, "the most steps in an episode", 1, 1000)
    search: str = _registered(
        "closer", "closer follows up sightings; frontiers is the paper's", registry.SEARCHES
    )
    guide: str = _setting("", "Guided Reasoning: a profile whose set goes into the prompts")
    memory: str = _setting(
        "site",
        "site: a running robot remembers its site; survey: survey each place first; none: every "
        "question starts from nothing, as in the paper",
        *("site", "survey", "none"),
    )


@dataclass(frozen=True)
class CameraSettings(Settings):
    robot: str = _setting("unnamed", "a name for this robot and site; a profile holds for one")
    pose: str = _setting("tf", "where the pose comes from", "tf", "odom", "fixed")
    map_frame: str = _setting("map", "the fixed frame, with z up")
    base_frame: str = _setting("base_link", "the robot's frame")
    floor_z_m: float = _setting(0.0, "the floor's height in the fixed frame", -1000, 1000)
    fixed_height_m: float = _setting(1.2, "pose fixed: the camera's height", 0.06, 2.49)
    fixed_tilt_deg: float = _setting(0.0, "pose fixed: how far it looks down", -60, 90)
    settle_s: float = _setting(0.5, "how long the camera must have been at rest", 0, 4)
    camera_timeout_s: float = _setting(5.0, "the longest wait for a frame", 0.1, _DAY_S)


@dataclass(frozen=True)
class ExplorerSettings(AgentSettings, CameraSettings):
    motion: str = _setting("manual", "nav2 sends goals; manual only shows them", "manual", "nav2")
    simulated: bool = _setting(False, "ask the simulator to vouch for the camera")
    bag: str = _setting("", "answer from this rosbag2, video or folder of photographs")
    keep_in: str = _setting("", "x,y of two corners, or of a polygon, that goals must stay within")
    time_limit_s: float = _setting(1800.0, "the longest episode", 1, _DAY_S)
    # Nav2's default tree spins after about 40 s without progress, and backs up after about 85 s.
    stall_s: float = _setting(100.0, "drop a goal when the robot rests this long", 0.1, _DAY_S)
    compress: str = _setting("none", "of images, on the way to the scorer", "none", "png", "jpeg")
    motion_timeout_s: float = _setting(180.0, "the longest wait for one move", 0.1, _DAY_S)
    service_timeout_s: float = _setting(60.0, "the longest wait for another node", 0.1, _DAY_S)
    mesh_out: str = _setting("", "a folder for each episode's fused mesh")


_POLICIES = ("listed", "random", "prompting", "guided", "entropy", "cip")
_POLICY = f"how to choose a question: {', '.join(_POLICIES)}"


@dataclass(frozen=True)
class DialogueSettings(ModelSettings):
    policy: str = _setting("listed", _POLICY, *_POLICIES)
    questions: str = _setting(
        "closed", "closed are from the bank; open are written by the model", "closed", "open"
    )
    bank: str = _setting("", "a file of your own questions, one on each line")
    candidates: int = _setting(8, "the questions that the model weighs in a turn", 2, 26)
    reasoning: bool = _setting(False, "guided: a rationale or a partition before each question")
    guide: str = _setting("", "guided: take the set from this profile, and not from the pilot")
    pilot: str = _setting("", "guided, cip: a trace that fixes their sets, if not the shipped one")
    histories: str = _setting(
        "uniform", "the shipped pilot: uniform draws, or played by the model", "uniform", "played"
    )
    steering: float = _setting(0.9, "guided, cip: the coverage of their sets", 0.01, 0.99)
    pursuit_stop: str = _setting(
        "never",
        "size: at a C-IP set of one; spread: when the candidates' objectives stop differing",
        *("never", "size", "spread"),
    )
    spread: float = _setting(0.01, "the standard deviation at which they have", 0, 10)


@dataclass(frozen=True)
class MediqSettings(DialogueSettings):
    data: str = _setting("", "a MediQ file; by default the downloaded one, or the built-in cases")
    turns: int = _setting(15, "the most questions", 1, 200)
    retriever: str = _setting(
        "sentence-transformers/all-MiniLM-L6-v2", "the model that finds the patient's facts"
    )


@dataclass(frozen=True)
class TwentySettings(DialogueSettings):
    policy: str = _setting("entropy", _POLICY, *_POLICIES)
    turns: int = _setting(20, "the most questions", 1, 200)
    predictor: str = _setting("factored", "factored, or the paper's history", "factored", "history")
    words: str = _setting("", "common, all or a file; by default common, or a table's own")
    options: int = _setting(26, "the words in a game; 0 is the whole list", 0, MOST_TEXT_OPTIONS)
    secret: str = _setting("", "the secret word, instead of a drawn one")
    answerer: str = _setting("", "another model, an attribute table or person; by default `model`")
    answers: str = _setting("yes-no", "yes-no, or free text", "yes-no", "free")
    link: str = _setting("", "what `cr-ros fit` made for your answerer or questions")


TEXT_TASKS: dict[str, type[DialogueSettings]] = {"mediq": MediqSettings, "20q": TwentySettings}


@dataclass(frozen=True)
class BridgeSettings(Settings):
    task: str = _setting("20q", "mediq or 20q", *TEXT_TASKS)
    seed: int = _setting(0, "the first case or game", 0, 10**15)
    episodes: int = _setting(0, "exit after this many; 0 plays one and stays up", 0, 10**9)
    play: bool = _setting(True, "false leaves the starting to you")
    person: bool = _setting(False, "a person answers, on the topic `reply`")
    reply_timeout_s: float = _setting(300.0, "the longest wait for a person", 0.1, _DAY_S)
    service_timeout_s: float = _setting(60.0, "the longest wait for another node", 0.1, _DAY_S)


@dataclass(frozen=True)
class ConformalSettings(Settings):
    coverage: float = _setting(
        0.0, "the target, such as 0.9; 0 is the profile's own", 0, 0.9999, live=True
    )
    profile: str = _setting("", "a profile to use where its setup matches")
    force_profile: bool = _setting(False, "use that profile on any setup, with no guarantee")
    trace_out: str = _setting("", "append every episode to this trace")
    views_limit_mb: float = _setting(2000.0, "the most that the saved views may take", 0, 10**9)
    calibration_mode: bool = _setting(False, "run every episode to the budget", live=True)
    audit_share: float = _setting(
        0.1, "the share of episodes that run to the budget, as audits", 0, 1, live=True
    )
    by_kind: bool = _setting(
        False, "recalibrate gives each kind of question a threshold, typed or not", live=True
    )
    abandon_after_s: float = _setting(600.0, "the silence that marks an episode broken", 1, _DAY_S)


@dataclass(frozen=True)
class WorldSettings(BodySettings):
    questions: str = _setting(
        "everyday",
        "the generated questions' wording: everyday, plain or everyday-test. `collect` also takes "
        "a file of your own questions",
        *WORDINGS,
    )
    simulator: str = _setting("builtin", "the renderer: builtin or habitat", "builtin", "habitat")
    habitat_python: str = _setting("python3", "an interpreter that has habitat-sim 0.3")
    habitat_gpu: int = _setting(0, "the CUDA device that habitat-sim draws on; -1 for none", -1, 63)
    data: str = _setting("", "HM-EQA's folder, instead of generated homes")
    scenes: str = _setting("", "the folder of its HM3D scenes")
    split: str = _setting(
        "all", "its scenes: all, calibration or test", "all", "calibration", "test"
    )
    mesh: str = _setting("", "your own mesh, in metres, instead of a generated home")
    mesh_up: str = _setting(
        "auto", "its up axis; auto goes by its shape", "auto", "x", "y", "z", "-x", "-y", "-z"
    )
    mesh_storey: int = _setting(
        0, "its storey, from 1 for the lowest; 0 is the ground floor", 0, 99
    )
    start: str = _setting("", "x,y,yaw in that mesh with z up; by default an open spot indoors")
    camera_height_m: float = _setting(1.2, "the simulated camera's height", 0.06, 2.49)
    camera_tilt_deg: float = _setting(20.0, "how far it looks down", -30, 80)
    hfov_deg: float = _setting(90.0, "its field of view", 30, 150)


@dataclass(frozen=True)
class SimulatorSettings(WorldSettings):
    seed: int = _setting(0, "the first home", 0, 10**15)
    episodes: int = _setting(0, "exit after this many homes; 0 asks once and stays up", 0, 10**9)
    question: str = _setting("", "your own question, instead of the generated one")
    options: str = _setting("", "its options, separated by commas; none are needed")
    ask: bool = _setting(True, "false leaves the asking to you")
    speed_mps: float = _setting(0.0, "driving speed; 0 takes no time", 0, 100)


@dataclass(frozen=True)
class AskerSettings(Settings):
    question: str = _setting("", "ask this, and exit with the answer")
    options: str = _setting("", "its options, separated by commas; none are needed")


@dataclass(frozen=True)
class TopicSettings(Settings):
    camera: str = _setting(
        "realsense",
        "the driver: realsense, zed (zed4 before its v5.1), oak or none",
        *("realsense", "zed", "zed4", "oak", "none"),
    )
    color: str = _setting("", "the colour topic, if not the driver's usual one")
    depth: str = _setting("", "the depth topic")
    color_info: str = _setting("", "its camera_info, if not beside it")
    depth_info: str = _setting("", "its camera_info, if not beside it")
    compressed: bool = _setting(False, "use the topics' compressed and compressedDepth forms")
    odom: str = _setting("", "take the pose from this Odometry topic, and not from /tf")


@dataclass(frozen=True)
class RobotLaunchSettings(TopicSettings):
    use_sim_time: bool = _setting(False, "follow /clock")
    scorer: bool = _setting(True, "false if the scorer runs on another host")


@dataclass(frozen=True)
class LaunchSettings(Settings):
    params_file: str = _setting("", "a ROS parameter file, which the other arguments override")
    namespace: str = _setting("", "put every name under this")
    discovery: str = _setting(
        "auto",
        "auto is localhost; outside eqa_sim, ROS_AUTOMATIC_DISCOVERY_RANGE comes first",
        *("auto", "localhost", "subnet"),
    )
    rviz: bool = _setting(False, "also start RViz")
    console: bool = _setting(False, "also start the console, and print its address")


@dataclass(frozen=True)
class ConsoleSettings(Settings):
    console_host: str = _setting("127.0.0.1", "the console's interface; any other needs a token")
    console_port: int = _setting(0, "its port; 0 takes a free one", 0, 65_535)


def describe(group: type[Settings]) -> Iterator[tuple[str, Any, str]]:
    """The name, default and description of each setting."""
    for field in dataclasses.fields(group):
        yield field.name, field.default, field.metadata["doc"]


def live(group: type[Settings]) -> set[str]:
    """The settings that may change while a node runs."""
    return {field.name for field in dataclasses.fields(group) if field.metadata["live"]}


def parse[S: Settings](group: type[S], values: Mapping[str, Any]) -> S:
    """Settings from values or from their text. Names that aren't in the group are passed over."""
    fields = (field for field in dataclasses.fields(group) if field.name in values)
    return group(**{field.name: _convert(field, str(values[field.name])) for field in fields})


def _convert(field: "dataclasses.Field[Any]", text: str) -> Any:
    kind: Any = type(field.default)
    allowed = field.metadata["allowed"]
    word = text.strip().lower()
    value: Any
    if kind is bool:
        value = _TRUTH.get(word)
        expected = "true or false"
    elif kind is str and not allowed:
        return text
    elif kind is str:
        value = word if word in allowed else None
        expected = " or ".join(allowed)
    else:
        value = _number(kind, word, *allowed)
        number = "a whole number" if kind is int else "a number"
        expected = f"{number} from {allowed[0]} to {allowed[1]}"
    if value is None:
        raise UserError(f"{field.name} must be {expected}, not {text!r} ({field.metadata['doc']})")
    return value


def _number(kind: Any, word: str, lowest: float, highest: float) -> Any:
    try:
        number = kind(word)
    except ValueError:
        return None
    return number if lowest <= number <= highest else None
