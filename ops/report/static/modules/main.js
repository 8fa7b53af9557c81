// The page's entry. Each module that is imported here adds its views and buttons.

import "#audit";
import "#double_clicks";
import "#filters";
import "#follows";
import "#history";
import "#new_images";
import "#scene";
import "#exclusion";
import "#problems";
import "#redo";
import "#teach";
import { block, byId, fill, nothing, showCollections, start } from "#scripts";

if (byId("collections")) showCollections(block("collections"));
else start().catch((error) => fill(byId("main"), nothing(error.message)));
