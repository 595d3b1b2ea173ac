"""Record R's fits in reference.json. It needs R with jsonlite, survival, mgcv and lme4.

python -m tests.families.r_reference.record
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.families.simulation import get_many_levels, get_rows


def main() -> None:
    directory = Path(__file__).parent
    with TemporaryDirectory() as data_directory:
        paths = [Path(data_directory, name) for name in ("rows.csv", "many_levels.csv")]
        for frame, path in zip((get_rows(), get_many_levels()), paths, strict=True):
            frame.to_csv(path, index=False)
        subprocess.run(["Rscript", directory / "record.R", *paths, directory / "reference.json"], check=True)


if __name__ == "__main__":
    main()
