# Answer a question from web pages, one address a line:  ss-vm -p research.ss QUESTION "$(cat urls.txt)"
# It needs uv, which fetches and starts the server.
import fetch from uvx://mcp-server-fetch

input $question as string
input $urls as string
output $answer as report

def notes_on $url:
    $page = %fetch.fetch url=$url max_length=8000
    $notes = infer "List what this page says that bears on the question: $question\n\n$page"
    return "From $url:\n$notes"
end

# Every page is fetched and read at the same time.
for each $url in $urls:
    %append $notes (%notes_on $url)
end

$all = %join $notes "\n\n"
$answer = infer "Answer from these notes only, and name the address of each source. $question\n\n$all"
