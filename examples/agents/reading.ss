# Pick what to read next, from a file with one title a line:  ss-vm -p reading.ss "how bees navigate" titles.txt
input $interest as string
input $titles as file
output $picks as json

$picks = recommend << END
<from>$titles</from>
<min length="10"/>
<match>would help someone learn about $interest</match>
<reject>is fiction</reject>
<rank>
    <score by="relevance" context="$interest" weight="2"/>
    <score by="ease for a beginner"/>
</rank>
<limit>3</limit>
END
