"""Stable-Baselines3 as its own guide uses it: train_sb3.py SEED."""

import sys

from stable_baselines3 import PPO

if __name__ == "__main__":
    seed = int(sys.argv[1])
    model = PPO(
        "MlpPolicy",
        "CartPole-v1",
        n_steps=64,
        n_epochs=1,
        verbose=1,
        seed=seed,
        tensorboard_log="tb",
    )
    model.learn(total_timesteps=320, tb_log_name=f"seed{seed}")
    model.save(f"ppo{seed}")
