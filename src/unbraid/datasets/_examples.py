"""Real recordings for the tutorials. Other people made them, under their own terms."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat

from unbraid.data import Recordings
from unbraid.datasets._fetching import cache_folder, fetch_known
from unbraid.io.folders import Location
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read, read_recordings

_HOST = "https://raw.githubusercontent.com"
_ISLAND = "zivlab/island/1e0cbd24ecf3cc62bce390f7065ed762c4f73d2f/SampleData/HeadDirectionData"
_ECG = "tomandersandersen/fetal_ecg_separation/28e6a0c04791212c65aafbc9be48134d6a39e5bd/data"
_PLUMED = (
    "luigibonati/masterclass-plumed/a15dc4e68b527007a4065093b478592945708fd8/"
    "2_DeepTICA/2_multithermal/2_deeptica1"
)
_SKAB = "waico/SKAB/b2c0d46c2971dcbfe71e26087b6d231998bb91c2/data/anomaly-free"
_FAULTS = [
    f"waico/SKAB/{commit}/data/other"
    for commit in (
        "1801b97459937a872c789add44e64511b586b1f2",
        "96bb1831f5f3395a8f958e13f9f145cf14de2e52",
        "23d276045b5123abcdec8873d6c24eab9586aeba",
    )
]
_EEGLAB = "sccn/eeglab/167dfc8766a253619fc586848c704665e39bce9f/sample_data"
_SKAB_CREDIT = "Katser and Kozitsin, waico/SKAB, under the GPL, version 3."
_SPIKES, _HEADING = "full_neuron_firing_per_bin.mat", "angle_per_temporal_bin.mat"
# For each file, its folder on the host and its SHA-256.
FILES = {
    _SPIKES: (_ISLAND, "64747f7d02b9425e20e79c398a4d5adc270910f5d7654e931ee0cb454095b484"),
    _HEADING: (_ISLAND, "3f8ff891922234f892b074ed771249f0c82c6fa40805f51597736ea177283214"),
    "foetal_ecg.dat": (_ECG, "bbd74392d43d0048b2afab9ea6db3f447c93a657a5f45f925eef5b1f76fd3aed"),
    "COLVAR": (_PLUMED, "3720a3202e41602899131f2dbbed7f08760d7e5fe75cda881eb4d4693af9ea21"),
    "anomaly-free.csv": (_SKAB, "7641a8742957100ef424dd97adfb3eeab27d4d180645fe2b3c49b7f7146ae9a6"),
    "eeglab_data.fdt": (
        _EEGLAB,
        "3ec388b9a080c723c00cd380403d64cc754929d828375bbd53bd83b468136759",
    ),
    "eeglab_chan32.locs": (
        _EEGLAB,
        "c74c38260064ae042f482c00d114cab85219bcdfe2639daf839252338417a264",
    ),
    "5.csv": (_FAULTS[0], "7347b326df3a92c0810c69add0e5621939af7a1c1cb4755081d088e72d36920f"),
    "6.csv": (_FAULTS[1], "eb8f05622a62c855040ea358b87be35fb1a4a3720ba0610569bab384db4b6e04"),
    "7.csv": (_FAULTS[1], "1bee14f49bfc817ba2c335fb427baa71153d8f8ab52e72652f15f74e4b77daec"),
    "8.csv": (_FAULTS[0], "12c138ed99c198e0a7ece886fe01bfd16bbdde206fad6c5d74322b6b9d6488d0"),
    "9.csv": (_FAULTS[2], "11c4514b0bc706acff637fea6707ad9258ac878fe9dff3d0b11d2b618d94d8ea"),
}


class Example(NamedTuple):
    """A real recording.

    Attributes
    ----------
    data : Recordings
        What to fit on.
    labels : DataFrame
        What else was measured in each row; it has no columns if nothing was.
    path : Path
        The file of the channels, for the command line.
    credit : str
        Who made it, and under which terms.
    """

    data: Recordings
    labels: pd.DataFrame
    path: Path
    credit: str


def fetch_head_direction(*, cache: Location | None = None, url: str | None = None) -> Example:
    """Spike counts of 62 thalamic units of a mouse, and the direction of its head.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps the files; by default the user's cache folder for unbraid.
    url : str, optional
        A mirror of the folder that holds them.

    Returns
    -------
    Example
        ``data`` has 20,000 bins of 102.4 ms. ``labels`` has the "heading" in radians, which is NaN
        where the tracking was lost.

    References
    ----------
    Peyrache and Buzsáki 2015, as binned in https://github.com/zivlab/island.

    Examples
    --------
    >>> fetch_head_direction().data.lengths  # doctest: +SKIP
    [20000]
    """
    spikes, heading = (_fetched(name, cache, url) for name in (_SPIKES, _HEADING))
    counts = loadmat(spikes)[spikes.stem]
    units = [f"unit_{number}" for number in range(1, counts.shape[1] + 1)]
    labels = pd.DataFrame(loadmat(heading)[heading.stem], columns=["heading"])
    credit = "Peyrache and Buzsáki 2015, from zivlab/island, which states no terms."
    return Example(Recordings(counts, units, "spikes", "102.4ms"), labels, spikes, credit)


def fetch_fetal_ecg(*, cache: Location | None = None, url: str | None = None) -> Example:
    """Five leads on the abdomen of a pregnant woman, and three on her chest.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps the file; by default the user's cache folder for unbraid.
    url : str, optional
        A mirror of the folder that holds it.

    Returns
    -------
    Example
        ``data`` has 2500 rows, taken here to be 4 ms apart. The file's own time column says 2 ms,
        which would give the mother 168 beats a minute. There are no labels.

    References
    ----------
    DaISy, the Database for the Identification of Systems, as copied in
    https://github.com/tomandersandersen/fetal_ecg_separation.

    Examples
    --------
    >>> fetch_fetal_ecg().data.channels[:2]  # doctest: +SKIP
    ['abdomen_1', 'abdomen_2']
    """
    path = _fetched("foetal_ecg.dat", cache, url)
    leads = [f"abdomen_{k}" for k in range(1, 6)] + [f"chest_{k}" for k in range(1, 4)]
    data = Recordings(read(path).arrays, leads, period="4ms")
    credit = "DaISy, from tomandersandersen/fetal_ecg_separation, which states no terms."
    return Example(data, _no_labels(data), path, credit)


def fetch_eeg(*, cache: Location | None = None, url: str | None = None) -> Example:
    """Four minutes of EEG and EOG in 32 channels, with blinks.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps the files; by default the user's cache folder for unbraid.
    url : str, optional
        A mirror of the folder that holds them.

    Returns
    -------
    Example
        ``data`` has 30,504 rows in microvolts, at 128 Hz. There are no labels. Here ``path`` is the
        file of the electrodes' places, which MNE's ``read_custom_montage`` reads.

    References
    ----------
    The sample data of EEGLAB, https://github.com/sccn/eeglab.

    Examples
    --------
    >>> fetch_eeg().data.channels[:2]  # doctest: +SKIP
    ['FPz', 'EOG1']
    """
    values, places = (
        _fetched(one, cache, url) for one in ("eeglab_data.fdt", "eeglab_chan32.locs")
    )
    names = pd.read_csv(places, sep=r"\s+", header=None)[3].tolist()
    data = Recordings(np.fromfile(values, "<f4").reshape(-1, len(names)), names, "uV", 1 / 128)
    return Example(data, _no_labels(data), places, "EEGLAB's sample data, from sccn/eeglab.")


def fetch_alanine(*, cache: Location | None = None, url: str | None = None) -> Example:
    """The 45 distances between the heavy atoms of alanine dipeptide, in a biased simulation.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps the file; by default the user's cache folder for unbraid.
    url : str, optional
        A mirror of the folder that holds it.

    Returns
    -------
    Example
        ``data`` has 5001 rows in nm, 1 ps apart. ``labels`` has the dihedral angles "phi" and
        "psi" in radians, and the bias "opes.bias" in kJ/mol.

    References
    ----------
    L. Bonati, https://github.com/luigibonati/masterclass-plumed.

    Examples
    --------
    >>> list(fetch_alanine().labels)  # doctest: +SKIP
    ['phi', 'psi', 'opes.bias']
    """
    path = _fetched("COLVAR", cache, url)
    others = read_recordings([path], ReadOptions(columns=["phi", "psi", "opes.bias"], scoring=True))
    labels = pd.DataFrame(others.arrays[0], columns=others.channels)
    credit = "L. Bonati, luigibonati/masterclass-plumed, under the BSD 3-Clause licence."
    return Example(read(path, columns="d_*"), labels, path, credit)


def fetch_pump(*, cache: Location | None = None, url: str | None = None) -> Example:
    """Eight sensors of a water pump on a test rig, while nothing is wrong with it.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps the file; by default the user's cache folder for unbraid.
    url : str, optional
        A mirror of the folder that holds it.

    Returns
    -------
    Example
        ``data`` has 9405 rows, about a second apart. There are no labels.

    References
    ----------
    Katser and Kozitsin, the Skoltech Anomaly Benchmark, https://github.com/waico/SKAB.

    Examples
    --------
    >>> fetch_pump().data.period  # doctest: +SKIP
    1.0
    """
    data = read(path := _fetched("anomaly-free.csv", cache, url))
    return Example(data, _no_labels(data), path, _SKAB_CREDIT)


def fetch_pump_faults(*, cache: Location | None = None, url: str | None = None) -> list[Example]:
    """The five runs that followed `fetch_pump`'s, in each of which the rotor was put off balance.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps the files; by default the user's cache folder for unbraid.
    url : str, optional
        A mirror of the folder that holds them.

    Returns
    -------
    list of Example
        Each has about 1100 rows of the same sensors. ``labels`` has "anomaly", which the data's
        authors set to 1 for the rows of the fault.

    References
    ----------
    Katser and Kozitsin, the Skoltech Anomaly Benchmark, https://github.com/waico/SKAB.

    Examples
    --------
    >>> len(fetch_pump_faults())  # doctest: +SKIP
    5
    """

    def run(path: Path) -> Example:
        labels = pd.read_csv(path, sep=";", usecols=["anomaly"])
        return Example(read(path, drop=["anomaly", "changepoint"]), labels, path, _SKAB_CREDIT)

    return [run(_fetched(f"{number}.csv", cache, url)) for number in range(5, 10)]


def _fetched(name: str, cache: Location | None, url: str | None) -> Path:
    folder, checksum = FILES[name]
    address = f"{(url or f'{_HOST}/{folder}').rstrip('/')}/{name}"
    return fetch_known(address, checksum, cache_folder(cache) / name)


def _no_labels(data: Recordings) -> pd.DataFrame:
    return pd.DataFrame(index=range(sum(data.lengths)))
