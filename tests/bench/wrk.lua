-- The ceiling: one fixed search, and no look at the response.
wrk.method = "POST"
wrk.body = '{"query":"a topic that nobody has","limit":20}'
wrk.headers["Content-Type"] = "application/json"
wrk.headers["X-Tenant"] = "t0"
wrk.headers["X-User"] = "u0"
wrk.headers["X-Session"] = "s1"
