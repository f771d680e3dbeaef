import pytest

from app.pipeline.cpu import cpu_quota, usable_cores


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "150000 100000\n"}, True),
        ({"cpu.max": "20000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, files, limited):
    cores = cpu_quota(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == (1 if limited else cores)


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
@pytest.mark.parametrize(
    ("limit", "cores"), [(2**28, 1), (700 * 2**20, 2), (2**30, 4), (2**63, 64), ("max", 64)]
)
def test_a_small_container_on_a_large_host_uses_the_cores_that_it_has_memory_for(
    tmp_path, monkeypatch, name, limit, cores
):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(f"{limit}\n")
    assert usable_cores(tmp_path) == cores
