from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Barrier, Event

from hypothesis import given
from hypothesis import strategies as st

from app.pipeline.examiner import Examined, Examiner
from app.pipeline.metrics import Metrics
from app.pipeline.queue import STATION_TURNS, WorkQueue
from app.pipeline.submission import Place, Priority, Upload
from tests.clinic import eventually
from tests.dicoms import optos
from tests.pacs import FAILED, stow
from tests.pictures import photograph, picture


def hold(queue):
    """Take a worker, until the event that is returned is set."""
    started, free = Event(), Event()
    queue.submit(Place(), lambda: started.set() or free.wait(60))
    assert started.wait(60)
    return free


def turns(priorities):
    """The order in which jobs of these priorities run, if all are waiting."""
    order = []
    with closing(WorkQueue(1, 1, Metrics())) as queue:
        free = hold(queue)
        for n, priority in enumerate(priorities):
            queue.submit(Place(priority), partial(order.append, n))
        free.set()
    return order


@given(st.lists(st.sampled_from(Priority), max_size=30))
def test_every_job_runs_once_and_in_order_within_its_priority(priorities):
    order = turns(priorities)
    assert sorted(order, key=lambda n: priorities[n]) == sorted(
        range(len(priorities)), key=lambda n: priorities[n]
    )


def test_stations_never_starve_bulk_work():
    order = turns(2 * [Priority.BULK] + 3 * STATION_TURNS * [Priority.STATION])
    assert [order.index(0), order.index(1)] == [8, 17]


def test_a_long_request_holds_up_no_short_one(make_settings):
    opened = []

    def upload(name):
        return Upload(name, lambda: opened.append(name) or Upload.of_bytes("", b"").open())

    with closing(Examiner(make_settings(threads=1))) as examiner, ThreadPoolExecutor(2) as senders:
        free = hold(examiner.queue)
        senders.submit(list, examiner.examine_all(20 * [upload("long")]))
        eventually(lambda: examiner.queue.load == 3)
        senders.submit(list, examiner.examine_all([upload("short")]))
        eventually(lambda: examiner.queue.load == 4)
        free.set()
    assert opened.index("short") == 2 and len(opened) == 21


def test_a_busy_examiner_runs_one_image_a_core(make_settings):
    crowded, together = [], Barrier(6, timeout=60)

    def upload(meet):
        def open_file():
            meet()
            crowded.append(examiner.crowded())
            meet()
            return Upload.of_bytes("", photograph()).open()

        return Upload("", open_file)

    with closing(Examiner(make_settings(threads=6))) as examiner:
        [alone] = examiner.examine_all([upload(lambda: None)])
        many = list(examiner.examine_all(6 * [upload(together.wait)]))
    assert crowded == [False] + 6 * [True]
    assert isinstance(alone, Examined) and many == 6 * [alone]


def test_an_image_that_breaks_a_network_fails_alone(clinic, monkeypatch, caplog):
    networks, odd = clinic.service.examiner.networks, picture(size=(100, 100))
    gate, patient = networks.gate, "P17"

    def fragile(image):
        if image.size == odd.size:
            raise RuntimeError(patient)
        return gate(image)

    monkeypatch.setattr(networks, "gate", fragile)
    files = photograph(1), photograph(size=odd.size), photograph(2)
    images = clinic.screen(*files, eye_id="e")["images"]
    assert [image["status"] for image in images] == ["screened", "rejected", "screened"]
    assert "RuntimeError" in caplog.text and patient not in caplog.text
    # The fault is the service's, so every door asks for the image again.
    assert clinic.post(files[1], eye_id="e").status_code == 500
    [failure] = stow(clinic, optos(odd), optos()).json()[FAILED]["Value"]
    assert failure["00081197"]["Value"] == [0xA700]
