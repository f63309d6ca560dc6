"""Trains a Keras 3 model on hlox, to tell points inside a circle from those outside.

pip install keras
KERAS_BACKEND=jax JAX_PLATFORMS=hlox python examples/keras_mlp.py
"""

import jax
import keras
import numpy as np

keras.utils.set_random_seed(0)
points = np.random.default_rng(0).standard_normal((4096, 2), np.float32)
is_inside = np.linalg.norm(points, axis=1) < 1.2

hidden = [keras.layers.Dense(64, activation="relu") for _ in range(2)]
model = keras.Sequential([keras.Input((2,)), *hidden, keras.layers.Dense(1, activation="sigmoid")])
model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
history = model.fit(points, is_inside, epochs=10, validation_split=0.25, verbose=0).history

accuracy = history["val_accuracy"][-1]
assert accuracy > 0.95, accuracy
print(f"{accuracy:.1%} of unseen points are right, on {jax.devices()[0].client.platform_version}")
