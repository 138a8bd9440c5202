input $topic as string
output $result as json
import mine from tools.py

def size $n:
    if $n >= 100 and not $n == 101 or false:
        return "large"
    else:
        return "small"
    end
end

for each $n in [1, 200]:
    %append $sizes (%size $n)
end
$fact = infer "Tell me about $topic"
$picked = recommend << PICK
<from>$sizes</from>
<matches>^l|${topic}</matches>
PICK
%append_to_file effects.txt $fact
$loud = %mine.shout text=$fact
$result = {sizes: $sizes, first: $sizes.0, picked: $picked, loud: $loud}
