import json
import re
import time
from copy import deepcopy
from itertools import count
from threading import Event

import hl7
import pytest
from sqlalchemy import update

from app.delivery.fhir_server import FhirOutbox
from app.delivery.mllp import Hl7Outbox
from app.delivery.outbox import Unreachable
from app.records.results.outbox import OutboxRow
from tests.clinic import as_server, eventually
from tests.clinician import Clinician, first_image
from tests.dicoms import optos
from tests.histories import every_row
from tests.pictures import photograph, picture
from tests.record_systems import (
    FhirStore,
    Listener,
    acknowledgement,
    fhir_errors,
    parsed,
    segments,
)

DR, SITE, DAY = "diabetic_retinopathy", "validated", "2026-03-25"
URGENT = {"findings": {DR: "present"}, "grades": {DR: "proliferative"}}
SEEDS = count()


class Programme:
    """A site whose results go to both kinds of record system."""

    def __init__(self, open_clinic, models):
        self.store, self.listener = FhirStore(), Listener()
        self._open, self._models = open_clinic, models
        self.start()

    def start(self, fhir=(), zone="UTC", **both):
        self.settings = {
            "fhir": {SITE: self.store.address | both | dict(fhir)},
            "hl7": {SITE: self.listener.address | both},
        }
        self.clinic = self._open(
            models=self._models, results_quiet_seconds=0, time_zone=zone, **self.settings
        )
        self.doctor = Clinician(self.clinic, SITE)

    def photograph(self, sides, patient="P", **traits):
        at = {"site": SITE, "patient_id": patient, "captured_at": DAY}
        images = {side: photograph(next(SEEDS), **traits) for side in sides}
        return [self.clinic.screen(image, laterality=s, **at) for s, image in images.items()][-1]

    def review(self, *arguments, **options):
        self.doctor.review(*arguments, **options).raise_for_status()

    def send(self):
        """What one round brings: each result's FHIR status, HL7 status and outcome."""
        writes, messages = len(self.store.writes), len(self.listener.messages)
        with self.clinic.database.writing() as session:
            session.execute(update(OutboxRow).values(retry_at=None))
        for kind in (FhirOutbox, Hl7Outbox):
            kind(self.clinic.service, SITE, Event()).send_due()
        both = zip(self.store.writes[writes:], self.listener.messages[messages:], strict=True)
        return [_gist(resource, message) for resource, message in both]

    def metric(self, name, **labels):
        return self.clinic.service.metrics.registry.get_sample_value(f"retina_{name}", labels)

    def held(self, urgency="urgent"):
        return self.metric("results_held", site=SITE, destination="hl7", urgency=urgency)

    def variables(self):
        return {f"RETINA_{name.upper()}": json.dumps(to) for name, to in self.settings.items()}


def _gist(resource, message):
    parsed(message)
    outcome = segments(message, "OBX")[0][5].split("^")[0]
    codes = [concept["coding"][0]["code"] for concept in resource.get("conclusionCode", [])[:1]]
    assert [outcome] == (codes or ["withdrawn"])
    return resource["status"], segments(message, "OBR")[0][25], outcome


def observed(message):
    return {obx[3].split("^")[0]: obx[5].split("^") for obx in segments(message, "OBX")}


@pytest.fixture
def offline(open_clinic, graded_bundle):
    return Programme(open_clinic, graded_bundle)


@pytest.fixture
def programme(offline):
    with offline.store.running(), offline.listener.running():
        yield offline


def test_a_patient_is_sent_once_final_then_corrected_then_withdrawn(programme):
    programme.photograph("L")
    assert programme.send() == []
    programme.photograph("R")
    assert programme.send() == [("final", "F", "no_referral")]
    assert programme.send() == []

    receipt = programme.photograph("L", grade="severe")
    assert programme.send() == [("entered-in-error", "C", "withdrawn")]
    programme.review("P-L", "refer", **URGENT)
    assert programme.send() == [("amended", "C", "refer")]
    found = observed(programme.listener.messages[-1])
    assert found[f"left.{DR}.grade"][::3] == ["proliferative", "59276001"]
    assert (found["urgency"][0], found["right.recommendation"][0]) == ("urgent", "no_referral")

    # Only a clinician takes a referral back.
    programme.photograph("L")
    assert programme.send() == [("partial", "C", "refer")]
    assert observed(programme.listener.messages[-1])["urgency"][0] == "urgent"
    assert len(programme.store.resources) == 1
    assert len({segments(text, "OBR")[0][3] for text in programme.listener.messages}) == 1

    served = [
        programme.doctor.get(f"/v1/{whose}/report.fhir").json()
        for whose in ("patients/P", f"eyes/{receipt['eyes'][0]['eye_id']}")
    ]
    good = programme.store.writes[0]
    assert served[0]["identifier"] == good["identifier"]
    inner = deepcopy(good)
    inner["contained"][0]["status"] = "bogus"
    bad = [good | {"status": "bogus"}, inner, good | {"conclusions": "x"}, good | {"code": None}]
    errors = fhir_errors([*programme.store.writes, *served, *bad])
    assert errors[: -len(bad)] == [[]] * 6 and all(errors[-len(bad) :])


def test_a_dicom_result_has_its_patient_accession_and_systems(programme, tmp_path):
    (token := tmp_path / "token").write_text("secret\n")
    programme.start(fhir={"patient_system": "https://ehr.example/mrn", "token_file": str(token)})
    for seed, side in enumerate("LR"):
        programme.clinic.screen(optos(picture(seed), ImageLaterality=side), site=SITE)
        other = {"PatientID": "Q", "IssuerOfPatientID": "St Mary"}
        programme.clinic.screen(optos(picture(seed + 2), ImageLaterality=side, **other), site=SITE)
    assert len(programme.send()) == 2
    ours, theirs = programme.store.writes
    assert ours["subject"]["identifier"]["system"] == "https://ehr.example/mrn"
    assert theirs["subject"]["identifier"]["system"].endswith(":patient:validated:St%20Mary")
    assert [order["identifier"]["value"] for order in ours["basedOn"]] == ["A42"]
    assert programme.store.tokens == ["Bearer secret"] * 2
    assert fhir_errors([ours, theirs]) == [[], []]
    [person], [request] = (segments(programme.listener.messages[0], n) for n in ("PID", "OBR"))
    assert person[3:8:2] == ["P17^^^validated^MR", "Müller^Zoë", "19600102"]
    assert request[18] == "A42"
    entries = programme.clinic.get("/v1/audit", "admin", SITE, who="outbox", eye_id="P17-R").json()
    assert [entry["action"] for entry in entries] == ["exported"] * 2


def test_delimiters_stay_text(programme):
    patient, note = "a|b^c~d\\e&王", "x|y^\\.br\\\rOBX|9|ST\nnext"
    programme.photograph("LR", patient)
    programme.review(f"{patient}-L", "refer", note=note)
    programme.send()
    [text] = programme.listener.messages
    message = hl7.parse(text)
    assert message["PID.3.1.1"] == patient and all(o[2] == "CWE" for o in segments(text, "OBX"))
    notes = [message.unescape(nte[3]) for nte in segments(text, "NTE")]
    assert {"Note: x|y^\\.br\\", "OBX|9|ST", "next"} <= set(notes)


def test_an_urgent_referral_does_not_wait_for_the_fellow_eyes_review(programme):
    programme.photograph("LR", grade="moderate")
    programme.review("P-L", "refer", findings={DR: "present"})
    assert (programme.send(), programme.held("routine")) == ([], 1)
    programme.review("P-L", "refer", **URGENT)
    assert programme.send() == [("partial", "P", "refer")]
    assert (programme.held(), programme.held("routine")) == (0, 0)
    assert not any(name.startswith("right") for name in observed(programme.listener.messages[0]))
    assert "Right eye, id" not in json.dumps(programme.store.writes[0])
    programme.review("P-R", "no_referral")
    assert programme.send() == [("amended", "C", "refer")]


def test_an_urgent_referral_that_may_not_be_sent_is_seen(programme, run):
    programme.photograph("L")
    programme.clinic.screen(photograph(next(SEEDS)), site=SITE, eye_id="nameless")
    for eye in ("P-L", "nameless"):
        programme.review(eye, "refer", **URGENT)
    assert (programme.send(), programme.held()) == ([], 2)
    said = run("doctor", COLUMNS="400", **programme.variables())
    assert said.exit_code == 1 and re.search("urgent referral.*'P-L'.*'nameless'", said.stdout)
    programme.review("P-L", "refer", fellow_eye_note="Prosthesis", **URGENT)
    assert (programme.send(), programme.held()) == ([("final", "F", "refer")], 1)
    assert "Prosthesis" in programme.listener.messages[0]


def test_a_result_follows_its_images_to_another_patient(programme):
    images = {side: first_image(programme.photograph(side)) for side in "LR"}
    programme.send()
    for side, image in images.items():
        programme.doctor.post(f"{image}/move", {"patient_id": "Q", "laterality": side})
    assert sorted(programme.send()) == [
        ("entered-in-error", "C", "withdrawn"),
        ("final", "F", "no_referral"),
    ]
    now = {r["subject"]["identifier"]["value"]: r["status"] for r in programme.store.writes}
    assert now == {"P": "entered-in-error", "Q": "final"}


@pytest.mark.parametrize("erased", ["P-L", "P-R"])
def test_the_fellow_of_an_erased_eye_keeps_the_series(programme, erased):
    programme.photograph("LR")
    programme.listener.answer = lambda text: acknowledgement(text, "AE")
    programme.send()
    admin = programme.clinic.headers("admin", SITE)
    programme.clinic.client.post("/v1/erasures", json={"eye_id": erased}, headers=admin)
    assert [row.unsent for row in every_row(programme.clinic.database)["outbox"]] == [None] * 2
    assert programme.send() == [("entered-in-error", "C", "withdrawn")]


def test_history_is_sent_only_when_asked_for(programme, run, tmp_path, graded_bundle):
    rows = ["image,patient,side,date,dr_grade"]
    for patient, day in (("old", "2020-01-02"), ("P", DAY), ("Q", DAY)):
        for side in "LR":
            (tmp_path / f"{patient}{side}.jpg").write_bytes(photograph(next(SEEDS)))
            rows.append(f"{patient}{side}.jpg,{patient},{side},{day},0")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    assert run("import", "t.csv", "--site", SITE, RETINA_MODELS=str(graded_bundle)).exit_code == 0
    programme.review("Q-L", "refer", **URGENT)
    assert (programme.send(), programme.held()) == ([], 1)
    programme.start(history="reviewed")
    assert (programme.send(), programme.held()) == ([("partial", "P", "refer")], 0)
    programme.start(history="all", since="2026-01-01")
    assert sorted(programme.send()) == [("amended", "C", "refer"), ("final", "F", "no_referral")]
    programme.start()
    assert programme.send() == []


def test_an_outage_loses_nothing_and_shows(offline, run):
    offline.photograph("LR")
    for kind in (FhirOutbox, Hl7Outbox):
        with pytest.raises(Unreachable):
            kind(offline.clinic.service, SITE, Event()).send_due()
        assert offline.metric("results_due", site=SITE, destination=kind.destination) == 1
    said = run("doctor", COLUMNS="400", **offline.variables())
    assert said.exit_code == 1 and "Check RETINA_FHIR" in said.stdout
    offline.review("P-L", "refer")
    offline.start()
    with offline.store.running(), offline.listener.running():
        assert offline.send() == [("final", "F", "refer")]
        assert run("doctor", **offline.variables()).exit_code == 0
    assert offline.metric("results_due", site=SITE, destination="hl7") == 0


def test_only_an_acknowledgement_counts_and_a_retry_is_the_same_message(programme, run):
    programme.start(timeout=1)
    programme.photograph("LR")
    failures = (
        (lambda: time.sleep(1.2) or 503, lambda text: time.sleep(1.2) or ""),
        (lambda: 200, lambda text: acknowledgement(text, control_id="another")),
        (lambda: 302, lambda text: "\x0bnot HL7\x1c\r"),
        (lambda: 401, lambda text: "no framing\x1c\r"),
        (lambda: 422, lambda text: acknowledgement(text, "AR")),
    )
    for programme.store.answer, programme.listener.answer in failures:
        with programme.clinic.database.writing() as session:
            session.execute(update(OutboxRow).values(retry_at=None))
        for kind in (FhirOutbox, Hl7Outbox):
            kind(programme.clinic.service, SITE, Event()).send_due()
            assert programme.metric("results_due", site=SITE, destination=kind.destination) == 1
        assert all("127.0.0.1" in r.failure for r in every_row(programme.clinic.database)["outbox"])
    said = run("doctor", COLUMNS="400", RETINA_RESULTS_QUIET_SECONDS="0", **programme.variables())
    assert said.exit_code == 1 and "answered 422" in said.stdout and "answered AR" in said.stdout
    programme.store.answer, programme.listener.answer = lambda: None, acknowledgement
    assert programme.send() == [("final", "F", "no_referral")]
    assert len(set(programme.listener.messages)) == 1
    assert programme.metric("result_attempts_total", destination="hl7", outcome="failed") == 5


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [
        ("RETINA_FHIR", {"default": {"url": "ehr/fhir"}}, "RETINA_FHIR default url"),
        ("RETINA_HL7", {"default": {"host": "127.0.0.1", "port": 1, "prot": 2}}, "default prot"),
        ("RETINA_HL7", {"nort": {"host": "127.0.0.1", "port": 1}}, "site 'nort'"),
    ],
)
def test_a_wrong_setting_stops_the_start_and_is_named(run, monkeypatch, variable, value, named):
    monkeypatch.setattr("app.pipeline.logs.start_logging", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    done = run("serve", **{variable: json.dumps(value)})
    assert done.exit_code == 1 and named in done.stderr


@pytest.mark.server
def test_a_kill_between_send_and_acknowledgement_loses_nothing(programme, make_settings):
    programme.photograph("LR", "Secret17")
    both, killed = set(), Event()

    def stall(name):
        both.add(name)
        killed.wait(60)

    programme.store.answer = lambda: stall("fhir")
    programme.listener.answer = lambda text: stall("hl7") or acknowledgement(text)
    settings = make_settings(results_quiet_seconds=0, **programme.settings)
    with as_server(settings) as server:
        eventually(lambda: len(both) == 2)
        server.process.kill()
        server.process.wait()
    killed.set()
    with as_server(settings) as server:
        eventually(lambda: not any(r.changed_at for r in every_row(server.database)["outbox"]))
    first, again = programme.listener.messages
    assert first == again and len(programme.store.resources) == 1
    assert programme.store.writes[0] == programme.store.writes[1]
    assert not re.search("Secret17|DiagnosticReport", server.log.read_text())


def test_a_withdrawal_names_the_patient_as_the_result_did(programme):
    sent = [optos(picture(n), ImageLaterality=side) for n, side in enumerate("LR")]
    images = [first_image(programme.clinic.screen(each, site=SITE)) for each in sent]
    programme.send()
    for image in images:
        programme.doctor.post(f"{image}/withdraw", {})
    assert programme.send() == [("entered-in-error", "C", "withdrawn")]
    first, last = (segments(text, "PID")[0] for text in programme.listener.messages)
    assert (first[3], first[7]) == (last[3], last[7])


@pytest.mark.parametrize("anothers", "LR")
def test_a_result_is_withdrawn_when_an_eye_turns_out_to_be_anothers(programme, anothers):
    at = {"site": SITE, "captured_at": DAY}
    for side in "LR":
        programme.clinic.screen(photograph(next(SEEDS)), eye_id=f"7-{side}", **at)
    assert programme.send() == [("final", "F", "no_referral")]
    programme.clinic.screen(photograph(next(SEEDS)), eye_id=f"7-{anothers}", patient_id="Q", **at)
    assert programme.send() == [("entered-in-error", "C", "withdrawn")]


def test_a_later_day_tells_of_the_fellow_eyes_referral(programme):
    earlier = {"site": SITE, "patient_id": "P", "captured_at": "2026-03-20"}
    programme.clinic.screen(photograph(next(SEEDS), grade="severe"), laterality="L", **earlier)
    programme.review("P-L", "refer", **URGENT)
    assert "2026-03-20" not in json.dumps(programme.photograph("R"))
    programme.review("P-R", "no_referral", fellow_eye_note="Done last week")
    assert programme.send() == [("final", "F", "no_referral")]
    told = "other eye was referred on 2026-03-20"
    assert told in programme.listener.messages[0]
    for path in ("patients/P/report", "eyes/P-R/report.fhir"):
        assert told in programme.doctor.get(f"/v1/{path}").text


def test_times_are_on_the_sites_clock_and_another_zone_is_no_news(programme):
    programme.start(zone="Asia/Kolkata")
    programme.photograph("LR")
    for eye in ("P-L", "P-R"):
        programme.review(eye, "no_referral")
    assert len(programme.send()) == 1
    for text in (programme.store.writes[0]["conclusion"], str(programme.listener.messages[0])):
        assert " IST" in text and "UTC" not in text
    programme.start(zone="Europe/Oslo")
    programme.photograph("L", patient="Q")
    assert programme.send() == []
