-- For wrk: posts the files 0 to COUNT - 1 of FOLDER in turn, and prints one line of JSON.
local requests, sent, threads = {}, 0, {}
refused, reviewed = 0, 0 -- global, so that `done` can read them from the thread

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local folder, count = args[1], tonumber(args[2])
  for n = 1, count do
    local file = assert(io.open(folder .. "/" .. (n - 1), "rb"))
    requests[n] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status, _, body)
  if status ~= 200 then
    refused = refused + 1
  elseif body:find('"decision":"review"', 1, true) then
    reviewed = reviewed + 1
  end
end

function done(summary, latency)
  local e, thread = summary.errors, threads[1]
  print(string.format(
    '{"rate": %f, "median_ms": %f, "p99_ms": %f, "answered": %d, "reviewed": %d, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, summary.requests, thread:get("reviewed"),
    e.connect + e.read + e.write + e.timeout + thread:get("refused")))
end
