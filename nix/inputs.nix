# The packages that a package may lead to when it runs.
{ lib }:

let
  # symlinkJoin keeps only its members' paths. Their context still names the derivations.
  fromString =
    text:
    let
      context = builtins.getContext text;
    in
    map fromFile (builtins.filter (file: context.${file} ? outputs) (builtins.attrNames context));

  # A store derivation has its attributes as text, and its inputs as other such files.
  fromFile =
    file:
    let
      path = builtins.appendContext file { ${file}.path = true; };
      text = builtins.unsafeDiscardStringContext (builtins.readFile path);
      groups = pattern: builtins.filter builtins.isList (builtins.split pattern text);
      isWord = word: builtins.isString word && word != "";
      # With __structuredAttrs they are JSON within that text.
      values = name: groups ''\("${name}","([^"]*)"'' ++ groups ''\\"${name}\\":\[([^]]*)'';
      words =
        name:
        builtins.filter isWord (builtins.split "[^A-Za-z0-9+._?=/-]+" (toString (values name)));
      inputs = map (group: fromFile (builtins.head group)) (groups ''\("(/[^"]*\.drv)",\['');
      inputsIn =
        names:
        let
          wanted = builtins.concatMap words names;
          isWanted = output: builtins.elem (builtins.unsafeDiscardStringContext output.outPath) wanted;
        in
        builtins.filter (input: builtins.any isWanted input.all) inputs;
      derivation = import path;
    in
    derivation
    // {
      outputs = map (output: output.outputName) derivation.all;
      archsplitFamilies = words "archsplitFamilies";
      buildInputs = inputsIn followed;
      paths = inputsIn [ "paths" ];
    };

  followed = [
    "buildInputs"
    "propagatedBuildInputs"
    "paths"
    "pythonPath"
    "requiredPythonModules"
  ];

  packagesIn =
    values:
    builtins.concatMap (
      value:
      if lib.isDerivation value then
        [ value ]
      else if builtins.isString value then
        fromString value
      else
        [ ]
    ) (lib.flatten values);
in
{
  inherit followed;
  inputsOf = package: packagesIn (map (name: package.${name} or [ ]) followed);
  # Those of which it is a tree of links, as symlinkJoin and buildEnv make them.
  membersOf = package: packagesIn [ (package.paths or [ ]) ];
}
