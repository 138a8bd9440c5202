#!/usr/bin/env -S ss-vm -p
# Route a support message and draft a reply:  ss-vm -p triage.ss --each < tickets.jsonl
input $message as string
output $reply as string
output $team as string
output $urgent as json

# These two calls run at the same time.
$route = infer "Which team should handle this message? $message" as {team: billing|technical|accounts}
$urgent = infer "Is the writer losing money, or locked out, right now? $message" as bool
$team = $route.team

if $urgent:
    $reply = infer "In two sentences, apologise and say that the $team team will call within the hour. $message"
else:
    $reply = infer "In two sentences, say that the $team team will answer by tomorrow. $message"
end
