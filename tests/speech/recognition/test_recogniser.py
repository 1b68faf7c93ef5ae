import numpy as np
import pytest
from scipy import linalg, stats

from statespeech.speech import AudioError, Recording
from statespeech.speech.recognition import Recogniser, Utterance, hear, learn
from statespeech.speech.synthesis import Speaker
from tests.speech.sounds import AH, EE, vowel

WORDS = {"we": "W IY", "why": "W AY", "you": "Y UW", "yeah": "Y AE", "owe": "OW", "away": "AX:0.08 W EY"}


def say(label, length, seed):
    take = Speaker(length, variability=2).say(WORDS[label], seed)
    return Recording(take.samples, take.rate)


@pytest.fixture(scope="module")
def recogniser():
    return learn((say(label, length, k), label) for label in WORDS for k, length in enumerate((16.5, 17.5, 18.5)))


def test_words_learned_from_men_are_recognised_from_a_child(recogniser):
    for label in WORDS:
        heard = recogniser.recognise(say(label, 13, 10))
        assert heard.label == label
        assert heard.probability == max(heard.probabilities.values())
        assert sum(heard.probabilities.values()) == pytest.approx(1)


def test_the_likelihood_is_that_of_the_dense_gaussian(recogniser):
    word, utterance = recogniser.words["why"], hear(say("why", 15, 5))
    lag, mean, state = 14 * np.abs(np.subtract.outer(*[np.arange(16) / 16] * 2)), [], np.array([word.onset, [0, 0, 0]])
    for target in np.repeat(word.targets, 2, axis=0):
        mean.append(state[0])
        rest = np.array([target, [0, 0, 0]])
        state = rest + linalg.expm(np.array([[0, 1], [-196, -28]]) / 16) @ (state - rest)
    lasting, size = linalg.block_diag(np.tile(np.eye(3), (16, 1)), np.eye(2)), np.array([1.3, 1, 1, 3, 0])
    cov = lasting @ (word.scatter + 0.15**2 * np.outer(size, size)) @ lasting.T
    cov[:48, :48] += np.kron((1 + lag) * np.exp(-lag), np.diag(word.spread**2))
    cov += np.diag(np.r_[utterance.formant_std.ravel() ** 2 + 0.05**2, 0.1**2, 0.02**2])
    y = np.r_[utterance.formants.ravel(), utterance.pitch, utterance.duration]
    expected = stats.multivariate_normal.logpdf(y, np.r_[np.ravel(mean), word.usual], cov)
    assert recogniser.recognise(utterance).log_likelihoods["why"] == pytest.approx(expected)


def test_timing_alone_tells_two_labels_apart_from_one_example_each():
    recogniser = learn(
        [(Recording(vowel(seconds=0.12), 16_000), "short"), (Recording(vowel(seconds=0.4), 16_000), "long")]
    )
    assert [recogniser.recognise(vowel(seconds=s), 16_000).label for s in (0.15, 0.35)] == ["short", "long"]


def test_each_labels_own_variability_is_learned():
    rng = np.random.default_rng(0)

    def token(spread):
        return Utterance(np.tile(np.log(AH) + rng.normal(0, spread, 3), (16, 1)), np.full((16, 3), 0.01), 5.0, -1.0)

    words = learn((token(spread), label) for label, spread in [("firm", 0.05), ("loose", 0.1)] * 2000).words
    for label, spread in [("firm", 0.05), ("loose", 0.1)]:
        np.testing.assert_allclose(np.diag(words[label].scatter)[:3] ** 0.5, spread, rtol=0.07)
        np.testing.assert_allclose(np.exp(words[label].targets), [AH] * 8, rtol=0.01)


def test_silence_gain_and_sample_rate_do_not_change_what_is_heard():
    plain, padded = hear(vowel(EE), 16_000), hear(np.pad(0.01 * vowel(EE, rate=44_100), 30_000), 44_100)
    np.testing.assert_allclose(padded.formants[1:-1], plain.formants[1:-1], atol=0.05)
    np.testing.assert_allclose(padded[2:], np.log([110, 0.5]), atol=0.05)


def test_learning_names_every_recording_that_it_cannot_use(tmp_path):
    with pytest.raises(AudioError, match=r"(?s)a\.wav.*no voiced speech"):
        learn([(tmp_path / "a.wav", "a"), (Recording(np.zeros(8000), 16_000), "b")])


def test_a_saved_recogniser_gives_the_same_answers_and_holds_no_pickles(recogniser, tmp_path):
    recogniser.save(tmp_path / "words")
    assert Recogniser.load(tmp_path / "words").recognise(say("we", 15, 0)) == recogniser.recognise(say("we", 15, 0))
    assert dict(np.load(tmp_path / "words", allow_pickle=False))["format_version"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"kind": "richards"}, "'richards' model"),
        ({"spread": np.zeros(2)}, "spread array is damaged"),
        ({"labels": np.array([{}])}, "allow_pickle"),
    ],
)
def test_another_file_is_refused_with_its_cause(recogniser, tmp_path, change, cause):
    recogniser.save(tmp_path / "words.npz")
    np.savez(tmp_path / "other.npz", **{**np.load(tmp_path / "words.npz"), **change})
    with pytest.raises(ValueError, match=cause):
        Recogniser.load(tmp_path / "other.npz")


def test_a_damaged_archive_is_refused_whichever_reader_trips(recogniser, tmp_path):
    recogniser.save(path := tmp_path / "words")
    whole = path.read_bytes()
    entry = whole.index(b"PK\x01\x02")  # in the zip's directory: its flags, its compression and its place
    for offset in (8, 10, 45):
        path.write_bytes(whole[: entry + offset] + b"\x7f" + whole[entry + offset + 1 :])
        with pytest.raises(ValueError, match="cannot be read as a recogniser"):
            Recogniser.load(path)


def test_hillenbrands_vowels_are_recognised_from_unseen_speakers(data):
    tokens = {path.stem: hear(path) for path in sorted((data / "hillenbrand" / "wav").glob("*.wav"))}
    speakers, right = sorted({name[:3] for name in tokens}), []
    for unseen in (speakers[fold::5] for fold in range(5)):
        recogniser = learn((token, name[3:]) for name, token in tokens.items() if name[:3] not in unseen)
        right += [recogniser.recognise(token).label == name[3:] for name, token in tokens.items() if name[:3] in unseen]
    assert np.mean(right) >= 0.92
