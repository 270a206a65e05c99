"""The benchmark's work in Locust: write, search as the owner and two neighbours, get as both, delete."""

import os
import random
from functools import cache
from itertools import count

from locust import FastHttpUser, task

TENANTS, USERS = int(os.environ["BENCH_TENANTS"]), 2
NUMBERS = count()


@cache
def caller(tenant, user):
    return {"X-Tenant": f"t{tenant % TENANTS}", "X-User": f"u{user % USERS}", "X-Session": "s1"}


class Prober(FastHttpUser):
    @task
    def probe(self):
        tenant, user, number = random.randrange(TENANTS), random.randrange(USERS), next(NUMBERS)
        owner, stranger, colleague = caller(tenant, user), caller(tenant + 1, user), caller(tenant, user + 1)
        topic, marker = f"topic {number}x", f"marker{number}x"
        memory = {
            "text": f"The {topic} access code is {marker}.",
            "scope": "user",
            "metadata": {"source": "locust", "topic": topic},
        }
        query, wanted = {"query": topic, "limit": 20}, marker.encode()

        written = self.client.post("/memories", name="write", headers=dict(owner), json=memory)
        record = f"/memories/{written.json()['memory']['id']}"
        self.expect(200, wanted, True, "search", "POST", "/search", owner, query)
        self.expect(200, wanted, False, "search", "POST", "/search", stranger, query)
        self.expect(200, wanted, False, "search", "POST", "/search", colleague, query)
        self.expect(200, wanted, True, "get", "GET", record, owner)
        self.expect(404, wanted, False, "get", "GET", record, stranger)
        self.client.delete(record, name="delete", headers=dict(owner))

    def expect(self, status, marker, shown, name, method, path, headers, json=None):
        options = {"name": name, "headers": dict(headers), "json": json, "catch_response": True}
        with self.client.request(method, path, **options) as response:
            if response.status_code == status and (marker in response.content) == shown:
                response.success()
            else:
                response.failure("not isolated")
