"""Which calls import torch, and that torch and the package can be imported in either order."""

import pytest
from helpers import run_python


def test_decoding_solving_and_files_do_not_import_torch(tmp_path):
    (tmp_path / "stops.csv").write_text("x,y\n0,0\n0,1\n2,1\n2,0\n")
    code = f"""
os.chdir({str(tmp_path)!r})
points = numpy.random.default_rng(0).random((2, 30, 2))
for model in "default", "attention", "classic":
    for decode in pf.greedy_decode, pf.best_decode:
        assert pf.tour_length(points, decode(points, model)).shape == (2,)
    assert pf.sample_decode(points, model, samples=3).shape == (2, 3, 30)
pf.solve(points, initial="network")
pf.solve_vrp(points[0], demands=1, capacity=10, effort=0.01)
instance = pf.read_instance("stops.csv")
pf.write_solution("route.csv", instance, pf.solve(instance))
assert ptrnet_fast.cli.main(["solve", "stops.csv"]) == 0
print([name for name in ("torch", "matplotlib") if name in sys.modules])
"""
    result = run_python(code, "os, sys, numpy, ptrnet_fast.cli, ptrnet_fast as pf")
    assert result.stdout.endswith("[]\n"), result.stderr


def test_set_num_threads_without_torch():
    code = """
count_threads = lambda: len(os.listdir("/proc/self/task"))
batch = numpy.random.rand(64, 100, 2)
before = count_threads()
for count in 1, 3:
    pf.set_num_threads(count)
    pf.greedy_decode(batch)
    print(pf.get_num_threads(), count_threads() - before)
"""
    result = run_python(code, "os, numpy, ptrnet_fast as pf")
    assert result.stdout.split() == ["1", "0", "3", "2"], result.stderr


@pytest.mark.parametrize("imports", ["torch, numpy, ptrnet_fast as pf", "numpy, ptrnet_fast as pf"])
def test_compile_opcheck_and_fork_work_in_either_import_order(imports):
    code = """
points = numpy.random.rand(16, 50, 2).astype("f4")
expected = pf.greedy_decode(points)
import multiprocessing, torch
torch.set_num_threads(2)
assert pf.get_num_threads() == 2
batch = torch.from_numpy(points)
compiled = torch.compile(lambda x: pf.greedy_decode(x * 2), fullgraph=True, backend="aot_eager")
assert (compiled(batch).numpy() == expected).all()

import ptrnet_fast.backends.ops
arguments = batch, None, *pf.freeze(pf.load_model()).packed
torch.library.opcheck(torch.ops.ptrnet_fast.greedy_decode, arguments)
with multiprocessing.get_context("fork").Pool(2) as pool:
    results = pool.map_async(pf.greedy_decode, [points] * 4).get(60)
print(all((tours == expected).all() for tours in [*results, pf.greedy_decode(points)]))
"""
    result = run_python(code, imports)
    assert result.stdout == "True\n", result.stderr
