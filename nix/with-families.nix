# withFamilies [ "gfx10" ] package
#
# A library looks for its packs and data files in its own store path, and its dependents look for it there. So this
# copies each split package with links to the chosen families, and each package between those and the given one with
# the copies' hashes in place of the originals'. Nothing is compiled again.
{ lib, runCommand }:

chosen: root:

let
  sorted = import ./families.nix;
  keyOf = package: builtins.unsafeDiscardStringContext package.drvPath;
  inputsOf =
    package:
    builtins.filter lib.isDerivation (
      lib.flatten [
        (package.buildInputs or [ ])
        (package.propagatedBuildInputs or [ ])
      ]
    );
  node = package: {
    key = keyOf package;
    inherit package;
  };
  graph = builtins.genericClosure {
    startSet = [ (node root) ];
    operator = { package, ... }: map node (inputsOf package);
  };
  # Values in a set are computed once, however many paths lead to a package.
  forEach =
    function:
    builtins.listToAttrs (
      map (each: {
        name = each.key;
        value = function each.package;
      }) graph
    );

  # For each package, those beneath it that have to be copied.
  beneath = forEach (
    package:
    builtins.foldl' (
      found: input: found // beneath.${keyOf input} // lib.optionalAttrs (isCopied input) { ${keyOf input} = input; }
    ) { } (inputsOf package)
  );
  isCopied = package: (sorted package).families != [ ] || beneath.${keyOf package} != { };

  copies = forEach (
    package:
    let
      inherit (sorted package) families others;
      # Only the original's hash is needed, and not its files.
      pair = old: new: "${builtins.unsafeDiscardStringContext "${old}"} ${new}";
      pairsOf = input: map (output: pair input.${output} copies.${keyOf input}.${output}) (sorted input).others;
      pairs =
        map (output: pair package.${output} (builtins.placeholder output)) others
        ++ builtins.concatMap pairsOf (builtins.attrValues beneath.${keyOf package});
      make = output: ''
        copyOutput ${package.${output}} ${builtins.placeholder output}
        ${lib.concatMapStrings (family: ''
          linkFamily ${package.${family}} ${family}/${output} ${builtins.placeholder output}
        '') (lib.intersectLists chosen families)}
        replaceHashes ${builtins.placeholder output} ${toString pairs}
      '';
    in
    runCommand package.name
      {
        outputs = others;
        preferLocalBuild = true;
        passthru = package.passthru or { };
        meta = package.meta or { };
      }
      ''
        source ${./relocate.sh}
        ${lib.concatMapStrings make others}
      ''
  );

  offered = lib.unique (builtins.concatMap (each: (sorted each.package).families) graph);
  unknown = lib.subtractLists offered chosen;
  copy = copies.${keyOf root};
in
if offered == [ ] then
  throw "withFamilies: neither ${root.name} nor any of its inputs has an output for a GPU family"
else if unknown != [ ] then
  throw "withFamilies: ${root.name} has no family ${toString unknown}; it has ${toString offered}"
else if root.outputSpecified or false then
  copy.${root.outputName}
else
  copy
