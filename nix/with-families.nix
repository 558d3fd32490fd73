# withFamilies [ "gfx10" ] package
# withFamilies { families = [ "gfx10" ]; allowEmpty = [ "hipblaslt" ]; } package
#
# A library looks for its packs and data files in its own store path, and its dependents look for it there. So this
# copies each split package with links to the chosen families, and each package between those and the given one with
# the copies' hashes in place of the originals'. Nothing is compiled again.
{ lib, runCommand }:

choice: root:

let
  chosen = choice.families or choice;
  allowEmpty = choice.allowEmpty or [ ];
  inherit (import ./inputs.nix { inherit lib; }) followed inputsOf membersOf;
  sorted = import ./families.nix;
  keyOf = package: builtins.unsafeDiscardStringContext package.drvPath;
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

  # The split packages whose files are in a tree of links.
  joined = forEach (
    package:
    builtins.foldl' (
      found: member: found // joined.${keyOf member} // lib.optionalAttrs (isCopied member) { ${keyOf member} = member; }
    ) { } (membersOf package)
  );

  copyOf =
    package:
    let
      copy = copies.${keyOf package};
    in
    if package.outputSpecified or false then copy.${package.outputName} or package else copy;

  copies = forEach (
    package:
    let
      inherit (sorted package) others;
      below = builtins.attrValues beneath.${keyOf package};
      outputsOf =
        input:
        map (output: {
          old = input.${output};
          new = copies.${keyOf input}.${output};
        }) (sorted input).others;
      # Only the original's hash is needed, and not its files.
      pair = old: new: "${builtins.unsafeDiscardStringContext "${old}"} ${new}";
      pairs =
        map (output: pair package.${output} (builtins.placeholder output)) others
        ++ map ({ old, new }: pair old new) (builtins.concatMap outputsOf below);
      forFamilies = input: command: lib.concatMapStrings command (lib.intersectLists chosen (sorted input).families);
      linkMember =
        tree: member:
        lib.concatMapStrings (
          output:
          forFamilies member (family: ''
            linkJoined ${member.${family}} ${family}/${output} ${tree} ${copies.${keyOf member}.${output}}
          '')
        ) (sorted member).others;
      make =
        output:
        let
          tree = builtins.placeholder output;
        in
        ''
          copyOutput ${package.${output}} ${tree}
          ${forFamilies package (family: ''
            linkFamily ${package.${family}} ${family}/${output} ${tree}
          '')}
          replaceHashes ${tree} ${toString pairs}
          ${lib.concatMapStrings (linkMember tree) (builtins.attrValues joined.${keyOf package})}
          ${if builtins.elem (builtins.parseDrvName package.name).name allowEmpty then "markComplete ${tree}" else ""}
        '';

      # What passthru says of the original, such as Python's requiredPythonModules, must lead to the copies.
      relocated =
        value:
        if lib.isDerivation value then
          if beneath ? ${keyOf value} && isCopied value then copyOf value else value
        else if builtins.isList value then
          map relocated value
        else if builtins.isString value then
          builtins.replaceStrings (ownPaths "old") (ownPaths "new") value
        else
          value;
      ownPaths = which: map (each: "${each.${which}}") (outputsOf package);
      inherited = removeAttrs package (lib.subtractLists followed (builtins.attrNames package));

      # All that the result could refer to. Only the root's build needs it.
      isRoot = keyOf package == keyOf root;
      reachable = map (output: package.${output}) others ++ map (each: each.new) (builtins.concatMap outputsOf below);
      graphs = lib.imap1 (number: path: [ "graph-${toString number}" path ]) reachable;
    in
    runCommand package.name
      (
        {
          outputs = others;
          preferLocalBuild = true;
          passthru = builtins.mapAttrs (_: relocated) (inherited // package.passthru or { });
          meta = package.meta or { };
        }
        // lib.optionalAttrs isRoot { exportReferencesGraph = builtins.concatLists graphs; }
      )
      ''
        source ${./relocate.sh}
        ${lib.concatMapStrings make others}
        ${lib.concatMapStrings (output: "linkLoaders ${builtins.placeholder output}\n") others}
        ${lib.concatMapStrings (output: "requireCode ${builtins.placeholder output} graph-*\n") (if isRoot then others else [ ])}
      ''
  );

  offered = lib.unique (builtins.concatMap (each: (sorted each.package).families) graph);
  unknown = lib.subtractLists offered chosen;
in
if offered == [ ] then
  throw "withFamilies: neither ${root.name} nor any of its inputs has an output for a GPU family"
else if unknown != [ ] then
  throw "withFamilies: ${root.name} has no family ${toString unknown}; it has ${toString offered}"
else
  copyOf root
