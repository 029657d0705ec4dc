"""Drop-ins for scipy.signal. A call flows api -> problem -> plan -> gpu, or problem -> cpu."""
