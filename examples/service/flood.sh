#!/usr/bin/env bash
# Has one tenant flood the service with wrk for 20 seconds (or $1), at over five times the 80 requests
# a second that slow suppliers allow, beside a quiet one. It fails unless the quiet tenant has
# 95% of its answers in time, and every 503 has a Retry-After header. Needs wrk.
set -euo pipefail
seconds=${1:-20}
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT

cd "$(dirname "$0")"
go build -o "$work/service" .
"$work/service" -addr 127.0.0.1:0 -inspect 127.0.0.1:0 -slow-after 1ms 2>"$work/log" &
service=$!
until addr=$(grep -m 1 -oP 'addr=\K\S+' "$work/log"); do kill -0 $service; sleep 0.1; done

cat >"$work/count.lua" <<'LUA'
local threads = {}
ok, shed, other = 0, 0, 0
function setup(thread) table.insert(threads, thread) end
function delay() return 200 end
function response(status, headers)
  if status == 200 then ok = ok + 1
  elseif status == 503 and headers["Retry-After"] then shed = shed + 1
  else other = other + 1 end
end
function done()
  local t = threads[1]
  print(t:get("ok"), t:get("shed"), t:get("other"))
end
LUA
load() { wrk -t 1 -c "$2" -d "${seconds}s" -s "$work/count.lua" "http://$addr/tenants/$1/quote" | tail -1 >"$work/$1"; }
load flooder 110 &
flood=$!
load quiet 3
wait $flood

for tenant in flooder quiet; do
  read -r ok shed other <"$work/$tenant"
  echo "$tenant: $ok served in time, $shed told to retry, $other other"
  ((other == 0))
done
((ok > 0 && ok * 100 >= (ok + shed) * 95))
