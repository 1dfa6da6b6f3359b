# modules: soundfile
import numpy as np
import soundfile as sf

tone = np.sin(np.arange(8000) * 0.3) / 2
for name in ["tone.wav", "tone.flac"]:
    sf.write(name, tone, 8000)
    samples, rate = sf.read(name)
    print(rate, sf.info(name).duration, np.allclose(samples, tone, atol=1e-4))
