"""Time `raterseg serve` through MONAI Label's client, and compare its masks with those of `predict`.

python benchmarks/serve.py MODEL DATA [--images 20] [--ranking]

Each test volume is uploaded and its consensus is downloaded. The target for a hippocampus is under a second.
It needs `pip install --no-deps monailabel==0.8.5`.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time

import numpy as np
import SimpleITK
from monailabel.client import MONAILabelClient

import raterseg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--images", type=int, default=20)
    parser.add_argument("--ranking", action="store_true", help="Serve DATA too, which is ranked meanwhile.")
    arguments = parser.parse_args()
    files = [case.source for case in raterseg.load_dataset(arguments.data).subset("test").cases[: arguments.images]]
    secret, seconds, results = secrets.token_hex(), [], []
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "raterseg", "serve", arguments.model, "--port", "0"]
        command += [arguments.data, "-o", f"{scratch}/labels"] * arguments.ranking
        environment = os.environ | {"RATERSEG_TOKEN": secret}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                if not (address := re.search(r"http://\S+", server.stdout.readline())):
                    sys.exit("The server did not start.")
                client = MONAILabelClient(address[0], scratch)
                client.update_auth(client.auth_token("benchmark", secret))
                for file in files:
                    began = time.perf_counter()
                    result, _ = client.infer("consensus", file.name, {"result_extension": ".nrrd"}, file=str(file))
                    seconds.append(time.perf_counter() - began)
                    results.append(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(result)))
            finally:
                server.terminate()
    model = raterseg.load_model(arguments.model)
    equal = sum(
        all(np.array_equal(labels == number, mask) for number, mask in enumerate(model.predict(file).consensus, 1))
        for file, labels in zip(files, results, strict=True)
    )
    print(f"{equal} of {len(files)} results equal predict's.")
    print(
        f"The first took {seconds[0]:.2f} s, the median {np.median(seconds):.2f} s, the slowest {max(seconds):.2f} s."
    )


if __name__ == "__main__":
    main()
