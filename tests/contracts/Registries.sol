// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// One stand-in for the registries that no package ships: Farcaster's IdRegistry, Coinbase's EAS
/// indexer, Gitcoin's decoder and the ERC-8004 identity registry. It answers as their sources do.
contract Registry {
    mapping(address => uint256) public idOf;
    mapping(address => mapping(bytes32 => bytes32)) public getAttestationUid;
    mapping(uint256 => address) private owners;
    mapping(uint256 => address) public getAgentWallet;

    /// Also the wallet's Gitcoin score. With 0 it has no passport.
    error AttestationNotFound();

    function setNumber(address wallet, uint256 number) external {
        idOf[wallet] = number;
    }

    function index(address recipient, bytes32 schema, bytes32 uid) external {
        getAttestationUid[recipient][schema] = uid;
    }

    function setAgent(uint256 id, address owner, address wallet) external {
        (owners[id], getAgentWallet[id]) = (owner, wallet);
    }

    function getScore(address wallet) public view returns (uint256) {
        if (idOf[wallet] == 0) revert AttestationNotFound();
        return idOf[wallet];
    }

    function isHuman(address wallet) external view returns (bool) {
        return getScore(wallet) >= 200000;
    }

    function ownerOf(uint256 id) external view returns (address) {
        require(owners[id] != address(0), "ERC721NonexistentToken");
        return owners[id];
    }
}

/// Keeps its balances where OpenZeppelin 5 does, with a flag in the top bit as USDC does.
contract NamespacedToken {
    uint8 public constant decimals = 0;

    function words() private pure returns (mapping(address => uint256) storage all) {
        assembly { all.slot := 0x52c63247e1f47db19d5ce0460030c497f067ca4cebf71ba98eeadabe20bace00 }
    }

    function mint(address to, uint256 value) external {
        words()[to] = value | (1 << 255);
    }

    function balanceOf(address owner) external view returns (uint256) {
        return words()[owner] & (type(uint256).max >> 1);
    }
}

/// Computes its balances, as a rebasing token does.
contract RebasingToken {
    uint8 public constant decimals = 0;
    uint256 public constant totalSupply = 0;
    mapping(address => uint256) private shares;

    function mint(address to, uint256 value) external {
        shares[to] = value;
    }

    function balanceOf(address owner) external view returns (uint256) {
        return shares[owner] * 2;
    }
}

/// Access that lapses with time, so with no transaction and no log.
contract Subscription {
    mapping(address => uint256) private ends;

    function validUntil(address wallet, uint256 time) external {
        ends[wallet] = time;
    }

    function isValid(address wallet) external view returns (bool) {
        return block.timestamp < ends[wallet];
    }
}
