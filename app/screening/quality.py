"""Why an image is poor, and what the photographer can do about it."""

CRITERIA = ("fundus_obscured", "macula_unclear", "disc_unclear")
"""DLIFS calls an image poor if it meets any of these.

1. More than a third of the fundus is obscured.
2. The macula's vessels cannot be identified, or over half of the macula is obscured.
3. The vessels within one disc diameter of the optic disc cannot be identified.
"""

ADVICE = {
    "eyelid": "Hold the eyelids wide open and retake.",
    "lashes": "Lift the lashes clear of the beam and retake.",
    "blur": "Steady the head, ask the patient to blink and then hold still, and retake.",
    "haze": "Clean the optics, ask the patient to blink, and retake.",
    "underexposed": "Centre the pupil, dim the room or raise the exposure, and retake.",
    "overexposed": "Lower the exposure and retake.",
    "glare": "Adjust the eye's distance from the camera until the reflection is gone, and retake.",
    "off_centre": "Ask the patient to look straight at the fixation target, and retake.",
}
CAUSES = tuple(ADVICE)

LANDMARKS_NOT_FOUND = "landmarks_not_found"
GENERAL_ADVICE = "Retake with the eye wide open, and the optic disc and macula sharp and in view."
