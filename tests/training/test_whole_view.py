import torch

from training.networks.registered import PlaceDetector
from training.recipes.loading import load_recipe


def test_the_whole_view_moves_only_its_own_diseases_and_every_place_alike():
    torch.manual_seed(0)
    recipe = load_recipe("shipped", ["pole.pretrained=false"]).networks["pole"]
    network = PlaceDetector(recipe).eval()
    image = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    with torch.no_grad():
        before = network.read(image)
        network.whole_view.weight.normal_()
        after = network.read(image)
    moved = [head for head in network.heads if not after.logits[head].equal(before.logits[head])]
    assert moved == recipe.whole_view == ["other_abnormality"]
    change = after.maps["other_abnormality"] - before.maps["other_abnormality"]
    assert change.std() < 1e-4 < change.abs().min()
