"""The refund desk as a web service, with streamed events and approvals.

    pip install fastapi uvicorn
    python -m uvicorn examples.fastapi_service:app
    curl localhost:8000/runs --json '{"task": "Order 17 came broken."}'
    curl localhost:8000/runs/RUN/events
    curl localhost:8000/runs/RUN
    curl localhost:8000/runs/RUN/requests/REQUEST --json '{"approve": true, "by": "me"}'

It has no log-in. Add yours before anyone else can reach it, since a request can release a payment.
"""

import contextlib
import json
import os

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from examples.refund_desk import desk
from supervisor import AlreadyDecided, NotFound, SupervisorError, aio


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI):
    store = os.environ.get("SUPERVISOR_STORE", ".supervisor/runs.db")
    async with aio.open_runtime([desk], store, recover=True) as runtime:
        yield {"runtime": runtime}


app = FastAPI(lifespan=lifespan)


class Task(BaseModel):
    task: str


class Decision(BaseModel):
    approve: bool
    by: str
    reason: str = ""


@app.exception_handler(SupervisorError)
async def refuse(request: Request, error: SupervisorError):
    status = {NotFound: 404, AlreadyDecided: 409}.get(type(error), 400)
    return JSONResponse({"error": str(error)}, status)


@app.post("/runs")
async def start(body: Task, request: Request):
    return {"run_id": await request.state.runtime.start(desk, body.task)}


@app.get("/runs/{run_id}")
async def show(run_id: str, request: Request):
    return (await request.state.runtime.get(run_id)).to_json()


@app.get("/runs/{run_id}/events")
async def events(run_id: str, request: Request):
    await request.state.runtime.get(run_id)  # a 404 must come before the stream begins

    async def lines():
        async for event in request.state.runtime.events(run_id):
            yield f"event: {event.kind}\ndata: {json.dumps({'path': event.path, **event.data})}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream")


@app.post("/runs/{run_id}/requests/{name}")
async def decide(run_id: str, name: str, body: Decision, request: Request):
    runtime = request.state.runtime
    if body.approve:
        return (await runtime.approve(run_id, name, by=body.by)).to_json()
    return (await runtime.reject(run_id, name, reason=body.reason, by=body.by)).to_json()
