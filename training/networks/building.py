"""From a recipe's `model` to its network."""

from collections.abc import Callable

from training.networks.detector import Detector
from training.networks.gate import GateNetwork
from training.networks.registered import DiscDetector, PlaceDetector, TopPlacesDetector
from training.networks.whole_image import Dlifs, TrustDetector
from training.recipes.schema import NetworkRecipe

MODELS: dict[str, Callable[[NetworkRecipe], Detector | GateNetwork]] = {
    "trustdetector": TrustDetector,
    "dlifs": Dlifs,
    "gate": GateNetwork,
    "places": PlaceDetector,
    "top_places": TopPlacesDetector,
    "disc": DiscDetector,
}
