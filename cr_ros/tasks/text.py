"""The text tasks, by their settings."""

from cr_ros.settings import DialogueSettings, MediqSettings, TwentySettings
from cr_ros.tasks.mediq.consultations import Consultations
from cr_ros.tasks.twenty.games import Games


def open_task(settings: DialogueSettings) -> Consultations | Games:
    if isinstance(settings, MediqSettings):
        return Consultations(settings)
    assert isinstance(settings, TwentySettings)
    return Games(settings)
