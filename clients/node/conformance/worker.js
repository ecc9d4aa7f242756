require("./app.js").app.run();
