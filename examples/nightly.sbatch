#!/usr/bin/env bash
#SBATCH --job-name=rankcheck
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --time=08:30:00

# sbatch examples/nightly.sbatch my_loss.py, from a folder that all nodes share. Each task takes a
# shard, and the first writes the merged reports.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  rankcheck fuzz "$@" --time 8h --corpus corpus --html night.html --json night.json
