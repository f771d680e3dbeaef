"""`retina-lab`, in the form that `torchrun -m training` and `accelerate launch` take."""

from training.cli import main

if __name__ == "__main__":
    main()
