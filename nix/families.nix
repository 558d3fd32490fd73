# A package's outputs, sorted as setup-hook.sh sorts them.
package:

let
  isFamily =
    output:
    builtins.match "(gfx|sm)[0-9].*|ptx|spirv" output != null || builtins.elem output (package.archsplitFamilies or [ ]);
  sorted = builtins.partition isFamily (package.outputs or [ "out" ]);
in
{
  families = sorted.right;
  others = sorted.wrong;
}
