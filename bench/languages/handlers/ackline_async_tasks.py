"""The async no-op task, for Ackline's Python library."""

from ackline import App

app = App()


@app.task
async def noop(text: str) -> dict[str, bool]:
    return {"ok": True}
