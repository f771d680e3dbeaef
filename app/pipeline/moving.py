"""Moving an image to another eye, whose visit may then need screening again (rule 6)."""

from datetime import date
from functools import partial

from app.pipeline.recorder import Outcomes
from app.pipeline.service import Service
from app.records.access.keys import Caller
from app.records.images.captures import Shift, require_correctable
from app.records.images.corrections import destination_of, move_image, require_filed_under
from app.records.visits.reports import site_image
from app.screening.identity import Identity


def move(
    service: Service,
    corrector: Caller,
    image_id: str,
    seen_under: str | None,
    target: Identity,
    reason: str,
    shift: Shift | None = None,
    day: date | None = None,
) -> tuple[int, int]:
    """Returns the ids of the visit that the image was in, and of the one that it is in now.

    A station gives its `shift`, and can move only what that allows.
    """
    rulebook = service.examiner.rulebook

    def commit(outcomes: Outcomes) -> tuple[int, int]:
        with service.database.writing() as session:
            image = site_image(session, corrector.site, image_id)
            guard = partial(require_correctable, session, shift, image) if shift else None
            require_filed_under(image, seen_under)
            source, eye = image.visit_id, destination_of(session, image, target)
            move_image(session, image, eye, corrector.name, reason, rulebook, outcomes, day, guard)
            return source, image.visit_id

    return service.recorder.rescreening(commit, {})
