"""A TCP relay that delays what a server says, as if it were on another machine."""

import asyncio
import os
from contextlib import suppress


async def copy(reader, writer, delay):
    with suppress(OSError):
        while data := await reader.read(65536):
            await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()
    writer.close()


async def relay(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", int(os.environ["SERVER_PORT"]))
    delay = float(os.environ["DELAY_MS"]) / 1000
    await asyncio.gather(copy(from_client, to_server, 0), copy(from_server, to_client, delay))


async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", int(os.environ["PORT"]))
    await server.serve_forever()


asyncio.run(main())
