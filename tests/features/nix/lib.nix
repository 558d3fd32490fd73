# The few functions of nixpkgs' `lib` that nix/ calls.
with builtins;
rec {
  concatStrings = concatStringsSep "";
  concatMapStrings = function: list: concatStrings (map function list);
  flatten = value: if isList value then concatMap flatten value else [ value ];
  getExe = package: "${package}/bin/${package.meta.mainProgram}";
  imap1 = function: list: genList (index: function (index + 1) (elemAt list index)) (length list);
  intersectLists = others: filter (each: elem each others);
  subtractLists = others: filter (each: !elem each others);
  isDerivation = value: value.type or null == "derivation";
  licenses.mit = "MIT";
  optionalAttrs = condition: set: if condition then set else { };
  optionals = condition: list: if condition then list else [ ];
  range = first: last: genList (index: first + index) (last - first + 1);
  unique = foldl' (seen: each: if elem each seen then seen else seen ++ [ each ]) [ ];
}
