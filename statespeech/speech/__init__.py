"""Vocal tract shapes and formants from recorded speech, built on the public core alone."""

from statespeech.speech.acoustics import tube as tube
from statespeech.speech.alignment.aligner import align
from statespeech.speech.alignment.result import Alignment, TranscriptError
from statespeech.speech.dsp.front_end import Frames, FrontEnd
from statespeech.speech.dsp.pitch import pitch
from statespeech.speech.io.audio import AudioError, Recording
from statespeech.speech.io.tables import write_formant, write_frames
from statespeech.speech.io.textgrids import Interval, TextGrid, Tier, read_textgrid, write_textgrid
from statespeech.speech.live import LiveTracker
from statespeech.speech.measurement.selection import Selection, Token
from statespeech.speech.measurement.token_table import read_tokens, write_tokens
from statespeech.speech.measurement.tokens import measure_tokens, rank_doubtful
from statespeech.speech.models.files import load_model
from statespeech.speech.models.richards import PlpFrontEnd
from statespeech.speech.models.richards_cost import richards_cost
from statespeech.speech.models.speech_model import Readout, SpeechModel, Tract
from statespeech.speech.result import Track
from statespeech.speech.tracking import track
from statespeech.speech.training import train_model

__all__ = [
    "Alignment",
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
    "TranscriptError",
    "align",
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
