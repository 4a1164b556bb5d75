"""A guardrail on 127.0.0.1 that takes 100 ms for a chat, and no time for a batch of moderations. Prints its port."""

import asyncio
import socket

from aiohttp import web

LATENCY = 0.1
CHANCES = [{"token": "safe", "logprob": -0.1}, {"token": "unsafe", "logprob": -2.4}]
CHANCES += [{"token": f"other{number}", "logprob": -12.0} for number in range(18)]
CHOICE = {"message": {"content": "safe"}, "logprobs": {"content": [CHANCES[0] | {"top_logprobs": CHANCES}]}}


async def chat(request: web.Request) -> web.Response:
    await asyncio.gather(request.read(), asyncio.sleep(LATENCY))
    return web.json_response({"choices": [CHOICE]})


async def moderations(request: web.Request) -> web.Response:
    results = [{"category_scores": {"spoilers": len(text) % 100 / 100}} for text in (await request.json())["input"]]
    return web.json_response({"results": results})


if __name__ == "__main__":
    app, listening = web.Application(client_max_size=2**26), socket.create_server(("127.0.0.1", 0), backlog=256)
    app.add_routes([web.post("/chat/completions", chat), web.post("/moderations", moderations)])
    print(listening.getsockname()[1], flush=True)
    web.run_app(app, sock=listening, print=None, access_log=None)
