// The benchmark's work in k6: write, search as the owner and two neighbours, get as both, delete.
import { check } from "k6";
import http from "k6/http";

const URL = __ENV.BENCH_URL;
const TENANTS = Number(__ENV.BENCH_TENANTS);
const USERS = 2;
const ROUNDS = Number(__ENV.BENCH_K6_ROUNDS); // of reads
const REQUESTS_PER_ITERATION = 2 + 5 * ROUNDS;
const [vus, rate, duration] = [Number(__ENV.BENCH_IN_FLIGHT), Number(__ENV.BENCH_RATE), __ENV.BENCH_DURATION];

export const options = {
  scenarios: {
    load: rate
      ? { executor: "constant-arrival-rate", rate, timeUnit: `${REQUESTS_PER_ITERATION}s`, preAllocatedVUs: vus, duration }
      : { executor: "constant-vus", vus, duration },
  },
  insecureSkipTLSVerify: true,
  systemTags: ["name"], // each further tag costs time, and `url` would make a series for every record
  summaryTrendStats: ["med", "p(99)"],
  thresholds: { checks: ["rate==1"], ...(rate ? { "http_req_duration{name:search}": [] } : {}) },
};

const callers = new Map();
function caller(tenant, user) {
  const key = tenant * USERS + user;
  if (!callers.has(key)) {
    const headers = { "Content-Type": "application/json", "X-Tenant": `t${tenant}`, "X-User": `u${user}`, "X-Session": `s${__VU}` };
    const names = ["write", "search", "get", "delete"];
    callers.set(key, Object.fromEntries(names.map((name) => [name, { headers, tags: { name } }])));
  }
  return callers.get(key);
}

export default function () {
  const [tenant, user] = [Math.floor(Math.random() * TENANTS), Math.floor(Math.random() * USERS)];
  const owner = caller(tenant, user);
  const [stranger, colleague] = [caller((tenant + 1) % TENANTS, user), caller(tenant, (user + 1) % USERS)];
  const [topic, marker] = [`topic ${__VU}x${__ITER}x`, `marker${__VU}x${__ITER}x`];
  const memory = { text: `The ${topic} access code is ${marker}.`, scope: "user", metadata: { source: "k6", topic } };
  const query = JSON.stringify({ query: topic, limit: 20 });

  const written = http.post(`${URL}/memories`, JSON.stringify(memory), owner.write);
  const record = `${URL}/memories/${written.json("memory.id")}`;
  const shows = (response) => response.status === 200 && response.body.includes(marker);
  const hides = (response, status) => response.status === status && !response.body.includes(marker);
  // One check for the iteration, since each check is a metric sample of its own.
  let correct = written.status === 200;
  for (let round = 0; round < ROUNDS; round++) {
    correct =
      correct &&
      shows(http.post(`${URL}/search`, query, owner.search)) &&
      hides(http.post(`${URL}/search`, query, stranger.search), 200) &&
      hides(http.post(`${URL}/search`, query, colleague.search), 200) &&
      shows(http.get(record, owner.get)) &&
      hides(http.get(record, stranger.get), 404);
  }
  correct = correct && http.del(record, null, owner.delete).status === 200;
  check(correct, { isolated: (value) => value });
}
