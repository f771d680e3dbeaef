"""Moving an image to another eye, whose visit may then need screening again (rule 6)."""

from app.pipeline.recorder import screen_again
from app.pipeline.service import Service
from app.records.corrections import move_image
from app.records.filing import Unscreened
from app.records.tables import ImageRow
from app.screening.assessment import Assessment
from app.screening.identity import Identity
from app.screening.refusal import Refusal


def move(service: Service, image_id: str, target: Identity, corrector: str, reason: str) -> int:
    """Returns the id of the visit that the image is now in."""
    protocol = service.examiner.protocol
    outcomes: dict[str, Assessment | Refusal] = {}
    while True:
        try:
            with service.database.writing() as session:
                image = session.get_one(ImageRow, image_id)
                move_image(session, image, target, corrector, reason, protocol, outcomes)
                return image.visit_id
        except Unscreened as visit:
            outcomes |= screen_again(service.examiner, service.store, visit.originals)
