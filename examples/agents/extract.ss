# Take facts from every file of a folder:  ss-vm -p extract.ss docs
input $folder as string
output $facts as json

$facts = []
for each $path in %list_files $folder:
    $text = %read $path
    $found = infer "Give the title of this document, and its topics.\n\n$text" as {title: string, topics: [string]}
    %append $facts {path: $path, title: $found.title, topics: $found.topics}
end
