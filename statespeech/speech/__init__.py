"""Vocal tract shapes and formants from recorded speech, built on the public core alone."""

from statespeech.speech.audio import AudioError, Recording
from statespeech.speech.equation_one import richards_cost
from statespeech.speech.front_end import Frames, FrontEnd
from statespeech.speech.live import LiveTracker
from statespeech.speech.model import Readout, SpeechModel, Tract
from statespeech.speech.model_files import load_model
from statespeech.speech.own_models import train_model
from statespeech.speech.periodicity import pitch
from statespeech.speech.praat import write_formant
from statespeech.speech.result import Track
from statespeech.speech.richards import PlpFrontEnd
from statespeech.speech.selection import Selection, Token
from statespeech.speech.tables import read_tokens, write_frames, write_tokens
from statespeech.speech.textgrids import Interval, TextGrid, Tier, read_textgrid, write_textgrid
from statespeech.speech.tokens import measure_tokens, rank_doubtful
from statespeech.speech.tracking import track

__all__ = [
    "AudioError",
    "Frames",
    "FrontEnd",
    "Interval",
    "LiveTracker",
    "PlpFrontEnd",
    "Readout",
    "Recording",
    "Selection",
    "SpeechModel",
    "TextGrid",
    "Tier",
    "Token",
    "Track",
    "Tract",
    "load_model",
    "measure_tokens",
    "pitch",
    "rank_doubtful",
    "read_textgrid",
    "read_tokens",
    "richards_cost",
    "track",
    "train_model",
    "write_formant",
    "write_frames",
    "write_textgrid",
    "write_tokens",
]
