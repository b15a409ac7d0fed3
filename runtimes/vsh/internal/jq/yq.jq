# What yq has beside the prelude, or in its place.
def keys: keys_unsorted;
def tag: if type == "number" then (if . == floor then "!!int" else "!!float" end) else {null: "!!null", boolean: "!!bool", string: "!!str", array: "!!seq", object: "!!map"}[type] end;
def kind: {array: "seq", object: "map"}[type] // "scalar";
def sort_keys(places): places |= if type == "object" then to_entries | sort_by(.key) | from_entries end;
def explode(places): places |= (tojson | fromjson);
def filter(keep): map(select(keep));
def any_c(test): any(test);
def all_c(test): all(test);
def upcase: ascii_upcase;
def downcase: ascii_downcase;
def to_string: tostring;
def to_number: tonumber;
def to_json: tojson;
def from_json: fromjson;
def sub($re; with): sub($re; with; "g");
def documentIndex: document_index;
def di: document_index;
def filename: input_filename;
