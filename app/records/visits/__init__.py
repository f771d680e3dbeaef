"""Eyes, patients and their visits: reports, worklists and figures."""
